package gateway

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/rceguard/rceguard/gateway/internal/relay"
	"github.com/rceguard/rceguard/internal/machine/serverpipe"
)

// Relay carries newline-delimited JSON-RPC between a client and a server, and
// checks each message. When the client's stream ends it closes server, which
// should then close only the server's input, so that the last replies arrive.
//
// It returns when the server's stream ends, the client cannot be written to, or
// ctx is done. Requests that are still open are then answered with an error. If
// reading the server fails with anything but io.EOF, they are given that reason,
// and Relay returns it. A client that has ended its stream, and then reads nothing
// for five seconds, counts as one that cannot be written to.
func (g *Gateway) Relay(ctx context.Context, client io.ReadWriter, server io.ReadWriteCloser) error {
	c := &conversation{Gateway: g}
	c.relay = relay.New(c, client, server)
	c.pool = c.newPool(ctx)
	defer c.pool.close()
	g.relaying.Store(c)
	return c.relay.Run(ctx, client, server)
}

func (g *Gateway) idle() bool {
	c := g.relaying.Load()
	return c == nil || c.relay.Idle()
}

// Start starts cmd, a server that speaks MCP on its standard input and output,
// and returns a connection to it through the gateway. Closing the connection
// ends the server and waits for it.
func (g *Gateway) Start(ctx context.Context, cmd *exec.Cmd) (io.ReadWriteCloser, error) {
	server, err := serverpipe.New()
	if err != nil {
		return nil, err
	}
	cmd.Stdin, cmd.Stdout = server.Stdin, server.Stdout
	if cmd.WaitDelay == 0 {
		cmd.WaitDelay = serverpipe.KillAfter
	}
	if err := cmd.Start(); err != nil {
		server.Release()
		return nil, err
	}
	server.Started(func() error {
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("the server ended: %w", err)
		}
		return nil
	}, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		time.AfterFunc(serverpipe.KillAfter, func() { _ = cmd.Process.Kill() })
	})

	requests, toGateway := io.Pipe()
	fromGateway, replies := io.Pipe()
	conn := &connection{Reader: fromGateway, Writer: toGateway, streams: []io.Closer{toGateway, replies, server}}
	conn.running.Go(func() {
		err := g.Relay(ctx, struct {
			io.Reader
			io.Writer
		}{requests, replies}, server)
		requests.CloseWithError(err)
		replies.CloseWithError(err)
		server.Release()
		server.Wait()
	})
	return conn, nil
}

type connection struct {
	io.Reader
	io.Writer
	streams []io.Closer // the writing ends, so that a reader gets io.EOF
	running sync.WaitGroup
}

func (c *connection) Close() error {
	for _, s := range c.streams {
		s.Close()
	}
	c.running.Wait()
	return nil
}
