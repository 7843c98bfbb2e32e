package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rceguard/rceguard/gateway"
	"github.com/rceguard/rceguard/internal/launch/grant"
	"github.com/rceguard/rceguard/internal/machine/since"
	"github.com/rceguard/rceguard/internal/pure/term"
)

func newOverrideCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "override",
		Short: "Allow something that the gateway refused",
		Long: `An override lets one tool of one server past one rule, for one path, host,
variable or exact value. Running gateways obey a change at once. A path or a host
is added to the sandbox, or taken out of it, when the server next starts.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newOverrideAddCommand(), newOverrideListCommand(), newOverrideRevokeCommand())
	return cmd
}

func newOverrideAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add [flags] EVENT",
		Short:   "Save the narrowest override for a refusal, given its audit event",
		Example: "  rceguard override add 412-9f3a1c --expires 8h",
		Args:    cobra.ExactArgs(1),
	}
	expires := cmd.Flags().String("expires", "", "end it after `TIME`, such as 30m, 8h or 7d")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		lifetime, ok := since.Age(*expires)
		if !ok && cmd.Flags().Changed("expires") {
			return fmt.Errorf("--expires: %q is not a time such as 30m, 8h or 7d", *expires)
		}
		refusal, err := gateway.State{}.Refusal(args[0])
		if err != nil {
			return err
		}
		o, err := gateway.State{}.AddOverride(refusal, lifetime)
		if err != nil {
			return err
		}
		printOverride(cmd.OutOrStdout(), o)
		if !grant.Needed(o.Rule, o.Subject) {
			return nil
		}
		if err := grant.Impossible(o.Rule, o.Subject); err != nil {
			term.Lines(cmd.ErrOrStderr(), "rceguard: ", "warning: "+err.Error())
		}
		cmd.PrintErrln("rceguard: restart the server for its sandbox to grant this too")
		return nil
	}
	return cmd
}

func newOverrideListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [flags] [SERVER]", Short: "List the overrides", Args: cobra.MaximumNArgs(1)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		server, err := serverID(strings.Join(args, ""))
		if err != nil {
			return err
		}
		overrides, err := gateway.State{}.Overrides(server)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), overrides)
		}
		for _, o := range overrides {
			printOverride(cmd.OutOrStdout(), o)
		}
		return nil
	}
	return cmd
}

func newOverrideRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke ID...", Short: "Remove overrides", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			for _, id := range ids {
				o, err := gateway.State{}.RevokeOverride(id)
				if errors.Is(err, gateway.ErrNotFound) {
					return withHint(err, `see "rceguard override list"`)
				} else if err != nil {
					return err
				}
				fmt.Fprintln(cmd.OutOrStdout(), "revoked", o.ID)
				if grant.Needed(o.Rule, o.Subject) {
					cmd.PrintErrln("rceguard: restart the server for its sandbox to lose this too")
				}
			}
			return nil
		},
	}
}

func printOverride(w io.Writer, o gateway.Override) {
	expires := "never"
	if !o.Expires.IsZero() {
		expires = o.Expires.Format(time.RFC3339)
		if !time.Now().Before(o.Expires) {
			expires += " (expired)"
		}
	}
	allows := o.Subject
	if grant.IsDigest(allows) {
		allows = "only the exact value that was refused"
	}
	fmt.Fprintln(w, "override", o.ID)
	for _, row := range [][2]string{
		{"server", o.Server}, {"tool", cmp.Or(o.Tool, "none: it widens only the sandbox")}, {"rule", o.Rule}, {"allows", allows},
		{"refused", o.Reason}, {"event", o.Event}, {"expires", expires},
	} {
		fmt.Fprintf(w, "  %-8s %s\n", row[0], term.Escape(row[1]))
	}
}
