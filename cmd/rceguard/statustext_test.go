package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rceguard/rceguard/internal/launch/clientconfig"
	"github.com/rceguard/rceguard/internal/pure/flows"
)

func TestTheOverviewFitsOneScreen(t *testing.T) {
	var all []*status
	shared := &triangle{Client: "Cursor", Triangle: &flows.Triangle{Change: "mark " + strings.Repeat("server-1, ", 12) + "the-last confidential"}}
	for i := range 40 {
		s := &status{Name: fmt.Sprint("server-", i), Confined: string(clientconfig.Confined), Triangle: shared}
		switch {
		case i < 3:
			s.Waiting = []string{"search"}
		case i < 20:
			s.Risks = []string{"a risk"}
		case i < 32:
			s.Confined = string(clientconfig.NotConfined)
		}
		shared.Private, shared.Strangers, shared.Out = append(shared.Private, s.Name), []string{"server-0"}, []string{"server-0"}
		all = append(all, s)
	}
	lines := overview(all, 80, 24)
	text := strings.Join(lines, "\n") + "\n"
	assert.Less(t, len(lines), 24, text)
	for _, line := range lines {
		assert.LessOrEqual(t, len(line), 80, line)
	}
	for _, s := range all {
		assert.Regexp(t, s.Name+`\s`, text)
	}
	assert.Regexp(t, `server-2 +yes +1 waiting`, text)
	assert.Regexp(t, `the-last\s+confidential`, text, "the remedy is never cut")
	assert.Regexp(t, `server-39 +yes`, strings.Join(overview(all, 80, 60), "\n"), "with room, each has a row")
}
