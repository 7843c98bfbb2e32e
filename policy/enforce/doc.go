// Package enforce starts a command under a [policy.Plan], and has the kernel
// hold it there.
//
// Most hosts need [Command] and [Box.Close]. The Box's Cmd is an ordinary
// [os/exec.Cmd] that has not been started, to be handed to any MCP client:
//
//	box, err := enforce.Command(ctx, plan, "node", "server.js")
//	if err != nil {
//		return err
//	}
//	defer box.Close()
//	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: box.Cmd}, nil)
//
// It needs no root, no helper program and no change to main.
//
// # Promises
//
// A plan makes five promises: files, network, processes, memory and CPU. For
// each, Command picks the strongest mechanism that the machine has, and
// [Box.Report] names it. If nothing can keep a promise that the profile made,
// Command returns a [*PromiseError], unless [Options.Without] waives it. On Linux
// with no cgroup, memory and processes fall back to weaker mechanisms instead, and
// the tier's own CPU rate is not kept. The Report says so.
//
// # The server's environment
//
// The server gets the variables that the profile names, the host's PATH, LANG,
// LC_ALL, LC_CTYPE, TZ and TERM, and a private HOME and TMPDIR. Of the host's
// descriptors it gets only the Cmd's Stdin, Stdout and Stderr. It runs in a session
// of its own, so signals from the terminal do not reach it; those sent to
// Cmd.Process do.
//
// # Re-execution
//
// The Cmd starts the host's own binary again, and this package takes it over
// before main. The host must therefore be a Go executable, not a plugin or a C
// library.
//
// On Linux that process is a small init, under the native runtime and under
// gVisor alike. It takes over before the initializer of any package that imports
// os, time, fmt or flag, so none of those runs again. Constructors of C code do.
//
// Two processes need more of Go, and so run some of the host's initializers
// again. Which ones depends on the paths and imports of their packages.
//
//   - The wasm runtime's server runs them confined, with the server's environment.
//     They read an empty standard input, and what they print goes to standard
//     error, so the server's stream is left whole.
//   - On macOS, the process that starts sandbox-exec and waits for it runs them
//     unconfined, with no environment, and on the server's own streams.
//
// In both, an initializer that exits or panics keeps the server from starting.
//
// # Systems
//
// Linux on amd64 and arm64 needs Landlock (5.13 or later); user namespaces and
// cgroups are used when present. On macOS the Cmd runs sandbox-exec. Elsewhere
// Command returns [ErrUnsupported].
package enforce
