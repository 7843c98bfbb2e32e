package main

import (
	"strconv"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rceguard/rceguard/audit"
)

// auditAppend logs a refusal and sets $ID: audit-append SERVER ACTION TIME QUOTED-REASON.
func auditAppend(ts *testscript.TestScript, _ bool, args []string) {
	at, err := time.Parse(time.RFC3339, args[2])
	ts.Check(err)
	reason, err := strconv.Unquote(args[3])
	ts.Check(err)
	log, err := audit.Open(ts.Getenv("MCP_RCE_GUARD_HOME"), audit.Options{})
	ts.Check(err)
	defer log.Close()
	id, err := log.Append(audit.Entry{
		Time: at, Handle: "h-" + args[0], ServerID: args[0], Action: args[1],
		Verdict: audit.Block, Reason: reason, Meta: map[string]any{"n": 1},
	})
	ts.Check(err)
	ts.Setenv("ID", id)
}
