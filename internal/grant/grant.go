// Package grant adds to a profile as the grant flags do, for all that widen one
// or suggest how to.
package grant

import (
	"slices"

	"github.com/rceguard/rceguard/policy"
)

// Flag returns the flag that sets or adds to a key of a profile, or "".
func Flag(key string) string {
	return map[string]string{
		"tier": "--tier", "runtime": "--runtime", "env": "--env",
		"fsReadOnly": "--read", "fsWritable": "--write", "fsDeny": "--deny", "exec": "--exec", "unixSockets": "--unix-socket",
		"egressAllowlist": "--allow-host", "egressMode": "--egress-mode",
		"memMB": "--mem-mb", "pidMax": "--pid-max", "cpus": "--cpus", "cpuMs": "--cpu-ms", "timeoutMs": "--timeout-ms",
	}[key]
}

// Extend returns a profile's list with grants added. A list that is present
// replaces the tier's default, so one that was absent starts from defaults.
func Extend(list, defaults, grants []string) []string {
	if len(grants) > 0 && list == nil {
		list = defaults
	}
	for _, grant := range grants {
		if !slices.Contains(list, grant) {
			list = append(slices.Clip(list), grant)
		}
	}
	return list
}

// Nameable reports whether a profile can hold the path p.
func Nameable(p string) bool {
	_, err := policy.Synthesize(policy.Profile{Deny: []string{p}})
	return err == nil
}
