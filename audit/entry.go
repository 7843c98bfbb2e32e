package audit

import (
	"bytes"
	"strconv"
	"time"
)

// An Entry is one line of the log.
type Entry struct {
	Time     time.Time `json:"ts"` // Append sets it if it is zero
	Handle   string    `json:"subprocessHandle"`
	Action   string    `json:"action"` // names that start with "log." are the log's own
	Verdict  string    `json:"verdict"`
	ServerID string    `json:"serverId,omitempty"`
	Reason   string    `json:"reason,omitempty"`

	// Meta holds anything that encoding/json can marshal. A list of strings is
	// redacted as an argv or an environment. Numbers are read back as json.Number.
	Meta map[string]any `json:"meta,omitempty"`

	// The chain's fields. Append ignores what they hold.
	ID  string `json:"id,omitempty"`  // what a user quotes; see Lookup
	Seq uint64 `json:"seq,omitempty"` // counts entries from 1, across files
	MAC string `json:"mac,omitempty"`
}

// The usual verdicts. Any other string is allowed.
const (
	Allow      = "allow"
	Block      = "block"
	WouldBlock = "would-block" // let through only because the guard was set to watch
	Info       = "info"        // no decision was made
)

// The log's own actions.
const (
	reservedPrefix = "log."
	actionOpen     = "log.open" // the first entry of each file
	actionTorn     = "log.torn" // stands where a write was cut short
)

// MarshalJSON writes e in the log's format, so that its secrets are redacted,
// its control characters are escaped, and its invalid UTF-8 is kept.
func (e Entry) MarshalJSON() ([]byte, error) {
	var enc encoder
	if err := enc.entry(&e); err != nil {
		return nil, err
	}
	if e.ID != "" {
		enc.literal(`,"id":`).quote(e.ID)
		enc.buf = strconv.AppendUint(enc.literal(`,"seq":`).buf, e.Seq, 10)
		enc.literal(`,"mac":`).quote(e.MAC)
	}
	return enc.literal("}").buf, nil
}

// UnmarshalJSON reads a line of the log.
func (e *Entry) UnmarshalJSON(line []byte) error {
	type plain Entry // has no methods
	hasRawBytes := bytes.Contains(line, []byte(`\udc`))
	if hasRawBytes {
		line = markRawBytes(line)
	}
	if err := decodeJSON(line, (*plain)(e)); err != nil {
		return err
	}
	if hasRawBytes {
		for _, s := range []*string{&e.Handle, &e.Action, &e.Verdict, &e.ServerID, &e.Reason} {
			*s = unmarkString(*s)
		}
		if e.Meta != nil {
			e.Meta = unmarkObject(e.Meta)
		}
	}
	return nil
}
