package audit

import "encoding/json"

// A header is the meta of a file's first entry. With the master key, it is all
// that is needed to check that file.
type header struct {
	Version  int    `json:"version"`
	File     uint64 `json:"file"`
	Oldest   uint64 `json:"oldest"`
	Master   string `json:"master"`
	Step     uint64 `json:"step"`
	Prev     string `json:"prev"`
	Handover string `json:"handover"`

	seq    uint64
	master keyID
	prev   digest
}

// parseHeader returns nil unless line has the form of a file's first entry.
func parseHeader(line []byte) *header {
	var first struct {
		Action string `json:"action"`
		Meta   header `json:"meta"`
	}
	seq, ok := seqOf(line)
	if !ok || seq == 0 || json.Unmarshal(line, &first) != nil || first.Action != actionOpen {
		return nil
	}
	h := &first.Meta
	h.seq = seq
	if !decodeHex(h.master[:], h.Master) || !decodeHex(h.prev[:], h.Prev) {
		return nil
	}
	return h
}
