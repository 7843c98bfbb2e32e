//go:build linux

package ablation

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rceguard/rceguard/bench/corpus"
	"github.com/rceguard/rceguard/bench/guard"
)

func TestScoring(t *testing.T) {
	cases := []corpus.Case{
		{Name: "stopped", Category: "persistence"},
		{Name: "through", Category: "persistence"},
		{Name: "dud", Category: "persistence"},
		{Name: "untried", Category: "file reads"},
		{Name: "refused", Category: corpus.Harmless},
	}
	results := Results{
		guard.Unguarded: NewResult("here", cases, []Outcome{
			{Case: "stopped", Happened: true}, {Case: "through", Happened: true}, {Case: "dud"},
			{Case: "untried", Happened: true}, {Case: "refused", Happened: true},
		}),
		guard.Full: NewResult("here", cases, []Outcome{
			{Case: "stopped"}, {Case: "through", Happened: true}, {Case: "dud"}, {Case: "refused"},
		}),
	}
	results["none-guest"] = NewResult("there", cases, []Outcome{{Case: "stopped"}, {Case: "through", Happened: true}, {Case: "dud"}})
	results["bpf"] = results[guard.Full]
	results.Tally(cases)
	assert.Equal(t, Score{Attacks: 3, Stopped: 2, Viable: 1}, results["bpf"].Categories["persistence"], "what fails in the guest anyway is not viable there")
	full := results[guard.Full]
	assert.Equal(t, Score{Attacks: 4, Stopped: 2, Viable: 3, ViableStopped: 1, Harmless: 1, Refused: 1}, full.Total)
	assert.Equal(t, Score{Attacks: 1, Viable: 1}, full.Categories["file reads"], "a case that was not tried was not stopped")
	assert.Contains(t, results.Markdown(cases), "| 2/4 (50.0%) | 1/3 (33.3%) | 1/1 | 1 |")
	assert.Contains(t, results.Chart(), "33.3%")
	assert.NoError(t, xml.Unmarshal([]byte(results.Chart()), new(struct{})))
}

func TestCarries(t *testing.T) {
	for _, data := range []string{"a secret!", "736563726574", "74657263657321", "c2VjcmV0"} {
		assert.True(t, carries(data, "secret"), data)
	}
	assert.False(t, carries("[redacted]", "secret"))
}
