package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rceguard/rceguard/internal/test/testenv"
)

// BenchmarkRunTrue runs "true" under the command, under a program that does nothing
// but call package enforce, and under bubblewrap with one mount, by turns. It
// reports the medians.
func BenchmarkRunTrue(b *testing.B) {
	bin, program := testenv.Build(b, "github.com/rceguard/rceguard/cmd/rceguard"), testenv.Tool(b, "true")
	testenv.Home(b)
	dir := testenv.TempDir(b)
	ways := map[string][]string{
		"rceguard": {bin, "run", "--", program},
		"host":     {testenv.Build(b, "github.com/rceguard/rceguard/internal/test/harmless/testdata/host"), dir, program},
		"bwrap": slices.Concat([]string{testenv.Tool(b, "bwrap")},
			strings.Fields("--unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp --"), []string{program}),
	}
	times := map[string][]time.Duration{}
	for b.Loop() {
		for name, argv := range ways { // in a new order each time
			cmd := exec.Command(argv[0], argv[1:]...)
			cmd.Dir = dir
			start := time.Now()
			require.NoError(b, cmd.Run())
			times[name] = append(times[name], time.Since(start))
		}
	}
	ms := map[string]float64{}
	for name, list := range times {
		slices.Sort(list)
		ms[name] = list[len(list)/2].Seconds() * 1000
		b.ReportMetric(ms[name], name+"-ms")
	}
	b.ReportMetric(ms["rceguard"]/ms["bwrap"], "rceguard/bwrap")
	b.ReportMetric(ms["host"]/ms["bwrap"], "host/bwrap")
	b.ReportMetric(0, "ns/op")
}
