package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/rceguard/rceguard/cmd/rceguard/internal/wrapped"
	"github.com/rceguard/rceguard/cve"
	"github.com/rceguard/rceguard/internal/launch/clientconfig"
)

func newScanConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan-config [--json|--sarif] [--fail-on SEVERITY] [FILE...]",
		Short: "Check the servers in your MCP clients' configurations",
		Long: `Check each server in the given files, or else in the configurations that the
MCP clients keep for this user and this directory: Claude Desktop, Claude Code,
Cursor, VS Code, Windsurf, Gemini CLI, Zed, Codex, Copilot CLI, Cline, Kiro,
Amazon Q, LM Studio, opencode, Goose and Continue. Nothing is run, and no secret
is printed.

The exit status is 2 if a finding is as severe as --fail-on, and otherwise 1 if
a file could not be read, or has no section of servers that rceguard knows.`,
		DisableFlagsInUseLine: true,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	asSARIF := cmd.Flags().Bool("sarif", false, "print SARIF 2.1.0")
	var threshold cve.Severity
	cmd.Flags().TextVar(&threshold, "fail-on", cve.High, "exit 2 from `SEVERITY` up: low, medium, high or critical")
	cmd.MarkFlagsMutuallyExclusive("json", "sarif")
	complete(cmd, "fail-on", "low", "medium", "high", "critical")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		locations, err := clientconfig.Locations(args)
		if err != nil {
			return err
		}
		reports := []clientconfig.FileReport{}
		var (
			servers []wrapped.Server
			unread  []error
		)
		for _, loc := range locations {
			file, err := clientconfig.Read(loc)
			if err != nil {
				unread = append(unread, err)
				reports = append(reports, clientconfig.FileReport{Path: loc.Path, Client: loc.Client, Error: err.Error(), Servers: []clientconfig.ServerReport{}})
				continue
			}
			reports = append(reports, file.Scan())
			for _, entry := range file.Servers {
				servers = append(servers, wrapped.Of(file, entry))
			}
		}
		failing, overall := clientconfig.Count(reports, threshold), cve.Pass
		if failing > 0 || unread != nil {
			overall = cve.Fail
		}
		switch out := cmd.OutOrStdout(); {
		case *asJSON:
			err = printJSON(out, map[string]any{"overall": overall, "files": reports, "triangles": triangles(statusOf(servers))})
		case *asSARIF:
			dir, _ := os.Getwd()
			err = printJSON(out, clientconfig.SARIF(reports, dir, buildVersion()))
		default:
			err = clientconfig.WriteTable(out, reports)
			for _, t := range triangles(statusOf(servers)) {
				printLines(out, t.lines(widthOf(out)))
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "files read: %d, servers: %d, findings: %d, of which %s or worse: %d\n",
				len(reports)-len(unread), len(servers), clientconfig.Count(reports, cve.Low), threshold, failing)
		}
		if err == nil && failing > 0 {
			return withStatus(exitFinding, errors.Join(unread...))
		}
		return errors.Join(append(unread, err)...)
	}
	return cmd
}
