package serve

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/rceguard/rceguard/audit"
	"github.com/rceguard/rceguard/egress"
	"github.com/rceguard/rceguard/internal/machine/since"
)

// maxEntryBytes keeps a result, which holds the entries twice, within what MCP
// clients accept.
const maxEntryBytes = 4 << 20

type readInput struct {
	Handle    string  `json:"subprocessHandle"`
	Since     string  `json:"since"`
	Limit     float64 `json:"limit"`
	StaleDays float64 `json:"staleEgressModeThresholdDays"`
}

type readOutput struct {
	Entries  []json.RawMessage `json:"entries"`
	Omitted  int               `json:"omitted"`
	Warnings []staleMode       `json:"warnings"`
}

type staleMode struct {
	Handle   string    `json:"subprocessHandle"`
	ServerID string    `json:"serverId"`
	Since    time.Time `json:"auditOnlySince"`
	Message  string    `json:"message"`
}

func (s *Server) readLog(ctx context.Context, _ *call, in readInput) (_ any, err error) {
	q := audit.Query{Handle: in.Handle, Limit: int(in.Limit)}
	if in.Since != "" {
		if q.Since, err = since.Parse(in.Since, time.Now()); err != nil {
			return nil, fmt.Errorf("since: %w", err)
		}
	}
	out, size := readOutput{Entries: []json.RawMessage{}}, 0
	for e, err := range audit.Read(s.stateDir, q) {
		if err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		line, err := e.MarshalJSON()
		if err != nil {
			return nil, err
		}
		out.Entries = append(out.Entries, line)
		for size += len(line); size > maxEntryBytes; out.Omitted++ {
			size -= len(out.Entries[0])
			out.Entries[0], out.Entries = nil, out.Entries[1:]
		}
	}
	out.Warnings, err = s.staleModes(time.Duration(in.StaleDays) * 24 * time.Hour)
	return out, err
}

func (s *Server) staleModes(threshold time.Duration) ([]staleMode, error) {
	all, err := s.store.Registrations()
	stale := []staleMode{}
	for _, r := range all {
		if age := time.Since(r.Egress.ModeSince); r.Egress.Mode == egress.AuditOnly && age >= threshold {
			message := fmt.Sprintf("egress has been audit-only for %.1f days, so the server can reach any public host", age.Hours()/24)
			stale = append(stale, staleMode{r.Handle, r.ServerID, r.Egress.ModeSince, message})
		}
	}
	return stale, err
}

func (s *Server) verifyLog(_ context.Context, c *call) (any, error) {
	report, err := audit.Verify(s.stateDir, audit.VerifyOptions{})
	if c.verdict = "pass"; len(report.Problems) > 0 {
		c.verdict, c.reason = "fail", report.Problems[0].String()
	}
	return report, err
}
