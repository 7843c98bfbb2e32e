package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rceguard/rceguard/cgroup"
	"github.com/rceguard/rceguard/policy"
	"github.com/rceguard/rceguard/policy/enforce/gvisor"
)

func newPolicyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy [FILE] [flags] [-- COMMAND [ARG...]]",
		Short: "Check a profile, and print what the kernel would be given",
		Long: `Check a profile, and print its plan: the resolved profile, its fingerprint, the
Landlock ruleset, the Seatbelt text, the cgroup limits and the egress allowlist.
Nothing is run. The grant flags are those of run, and FILE is short for --profile.

The formats oci and compose are for gVisor, and take the COMMAND to run.`,
		Example: `  rceguard policy server.json
  rceguard policy server.json --format sb > server.sb
  rceguard policy server.json --format oci -- node server.js > config.json`,
	}
	format := cmd.Flags().String("format", "json", "print `FORMAT`: json, sb (for sandbox-exec), oci or compose")
	cgroupName := cmd.Flags().String("cgroup-name", "", "check `NAME` as a cgroup's name, and print it with the plan")
	grants := addGrantFlags(cmd)
	formats := []string{"json", "sb", "oci", "compose"}
	complete(cmd, "format", formats...)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var argv []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 && (*format == "oci" || *format == "compose") {
			args, argv = args[:dash], args[dash:]
		}
		switch {
		case len(args) == 1 && grants.file == "" && args[0] != "":
			grants.file = args[0]
		case len(args) > 0 || len(grants.given()) == 0:
			return withHint(errors.New("policy takes one profile file"), "usage: %s", cmd.UseLine())
		}
		if !slices.Contains(formats, *format) {
			return fmt.Errorf("--format: %q is not one of %q", *format, formats)
		}
		if cmd.Flags().Changed("cgroup-name") {
			if _, err := cgroup.Path("/", *cgroupName); err != nil {
				return fmt.Errorf("--cgroup-name: %w", err)
			}
		}
		profile, err := grants.profile()
		if err != nil {
			return err
		}
		plan, err := policy.Synthesize(profile)
		if err != nil {
			return grants.blame(err)
		}
		return printPlan(cmd.OutOrStdout(), plan, *format, *cgroupName, argv)
	}
	return cmd
}

func printPlan(w io.Writer, plan *policy.Plan, format, cgroupName string, argv []string) error {
	switch format {
	case "sb":
		_, err := io.WriteString(w, plan.SandboxExec)
		return err
	case "oci":
		spec, err := gvisor.Spec(plan, argv...)
		if err != nil {
			return err
		}
		return printJSON(w, spec)
	case "compose":
		text, err := gvisor.Compose(plan, argv...)
		if err == nil {
			_, err = io.WriteString(w, text)
		}
		return err
	}
	return printJSON(w, struct {
		*policy.Plan
		CgroupName string `json:"cgroupName,omitempty"`
	}{plan, cgroupName})
}
