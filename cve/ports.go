package cve

import (
	"net/netip"
	"strings"
)

func checkOpenPorts(c *Command) []Finding {
	var fs findings
	inspector := func(words []Word) {
		in, _ := interpreterNamed("node")
		for _, o := range in.read(words).named("--inspect --inspect-brk --inspect-wait --inspect-port --debug-port") {
			if i := strings.LastIndexByte(o.value.Text, ':'); i > strings.IndexByte(o.value.Text, ']') {
				o.value.Text = o.value.Text[:i]
			}
			if addr, err := netip.ParseAddr(strings.Trim(o.value.Text, "[]")); err == nil && !addr.IsLoopback() {
				fs.add(o.at, "the debugger runs code for anyone on the network")
			}
		}
	}
	for _, w := range c.Env {
		switch name, value, _ := strings.Cut(w.Text, "="); {
		case strings.EqualFold(name, "DANGEROUSLY_OMIT_AUTH") && value != "":
			fs.add(w.with(name), "the MCP Inspector starts commands for any web page")
		case strings.EqualFold(name, "NODE_OPTIONS"):
			inspector(fields(w.with(value)))
		}
	}
	for _, inv := range c.Invocations {
		if listed("node nodejs tsx bun", inv.Program()) {
			inspector(inv[1:])
		}
	}
	return fs
}
