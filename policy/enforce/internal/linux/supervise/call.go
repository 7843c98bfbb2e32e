//go:build linux && (amd64 || arm64)

package supervise

import (
	"bytes"
	"errors"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rceguard/rceguard/policy/enforce/internal/linux/bare"
	"github.com/rceguard/rceguard/policy/enforce/internal/linux/usage"
)

// The kernel's struct seccomp_notif, seccomp_notif_resp and seccomp_notif_addfd.
type (
	notification struct {
		id           uint64
		pid, flags   uint32
		number, arch uint32
		ip           uint64
		args         [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
	newDescriptor struct {
		id                       uint64
		flags, source, at, modes uint32
	}
)

// A call is a system call that a thread of the server is waiting in.
type call struct {
	s      *Supervisor
	id     uint64
	pid    int // of the thread
	number uint32
	args   [6]uint64
	// waiting fails unless the thread is still in the call. Until then its pid
	// cannot have been reused, so whatever was looked up by that pid is its own.
	waiting    func() error
	statusText []byte
}

// A reply ends a call.
type reply struct {
	value   int
	err     error
	proceed bool // the kernel is to make the call
	later   bool // it is answered elsewhere
	refused bool // the server may not do it, which is worth explaining
	// If file is set, value is a descriptor of the host's. The server gets a copy,
	// and it is closed.
	file, closeOnExec bool
}

var proceed = reply{proceed: true}

func result(err error) reply { return reply{err: err} }

// opened is the reply to a call that returns a descriptor.
func opened(fd int, err error, flags int) reply {
	return reply{value: fd, err: err, file: err == nil, closeOnExec: flags&unix.O_CLOEXEC != 0}
}

func ioctl(fd int, request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(arg))
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return -1, errno
		}
	}
}

func (c *call) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	c.s.mu.RLock()
	defer c.s.mu.RUnlock()
	return ioctl(c.s.listener, request, arg)
}

func (c *call) answer(r reply) {
	if r.file {
		// The kernel can add and reply in one step, but our copy would then outlive a
		// quick close by the server, and keep its lock or its end of a FIFO.
		fd := r.value
		r.value, r.err = c.addDescriptor(fd, 0, 0, r.closeOnExec)
		unix.Close(fd)
	}
	resp := response{id: c.id, value: int64(r.value)}
	switch {
	case r.later:
		return
	case r.proceed:
		resp.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case r.err != nil:
		errno, ok := errors.AsType[unix.Errno](r.err)
		if !ok {
			errno = unix.EACCES
		}
		resp.value, resp.errno = 0, -int32(errno)
	}
	_, _ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&resp)) // the caller may have been killed
}

func (c *call) stillWaiting() error {
	id := c.id
	_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err
}

func (c *call) addDescriptor(fd int, flags uint32, at int, closeOnExec bool) (int, error) {
	add := newDescriptor{id: c.id, flags: flags, source: uint32(fd), at: uint32(at)}
	if closeOnExec {
		add.modes = unix.O_CLOEXEC
	}
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
}

// int returns an argument that the kernel takes as an int.
func (c *call) int(i int) int { return int(int32(c.args[i])) }

func (c *call) proc(name string) string { return "/proc/" + strconv.Itoa(c.pid) + "/" + name }

func (c *call) procFD(fd int) string { return c.proc("fd/" + strconv.Itoa(fd)) }

// status returns a number from the thread's status, as it was when first asked.
func (c *call) status(key string, base int) int {
	if c.statusText == nil {
		c.statusText = c.s.thread.status(c.pid)
	}
	return int(usage.Field(c.statusText, key, base))
}

// readSmall returns the start of a file in /proc, in fewer calls than package os.
func readSmall(path string) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	buf := make([]byte, 2048)
	n, _ := unix.Read(fd, buf)
	return buf[:max(n, 0)]
}

// outOfDescriptors foresees EMFILE, which the kernel returns before it touches
// any file.
func (c *call) outOfDescriptors() bool {
	limit, err := bare.Limit(c.pid, unix.RLIMIT_NOFILE)
	if err != nil || uint64(c.status("FDSize", 10)) < limit.Cur {
		return false
	}
	var st unix.Stat_t
	for fd := int(limit.Cur) - 1; fd >= 0; fd-- {
		if unix.Lstat(c.procFD(fd), &st) != nil {
			return false
		}
	}
	return true
}

type transfer func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error)

func (c *call) copy(move transfer, addr uint64, buf []byte) error {
	if len(buf) == 0 {
		return nil
	}
	n, err := move(c.pid, []unix.Iovec{{Base: &buf[0], Len: uint64(len(buf))}}, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(buf)}}, 0)
	if err == nil && n < len(buf) {
		return unix.EFAULT
	}
	return err
}

func (c *call) read(addr uint64, buf []byte) error {
	if err := c.copy(unix.ProcessVMReadv, addr, buf); err != nil {
		return err
	}
	return c.waiting()
}

func (c *call) write(addr uint64, data []byte) error {
	if err := c.waiting(); err != nil {
		return err
	}
	return c.copy(unix.ProcessVMWritev, addr, data)
}

// string reads a path. Its user must see that the thread is still waiting, as find does.
func (c *call) string(addr uint64) (string, error) {
	// Pieces never cross a page, since the next one may be unmapped.
	const piece = 512
	var text []byte
	for len(text) < unix.PathMax {
		buf := make([]byte, piece-addr%piece)
		if err := c.copy(unix.ProcessVMReadv, addr, buf); err != nil {
			return "", err
		}
		before, _, ended := bytes.Cut(buf, []byte{0})
		text, addr = append(text, before...), addr+uint64(len(buf))
		if ended && len(text) < unix.PathMax {
			return string(text), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

// descriptor returns a copy of the server's descriptor fd.
func (c *call) descriptor(fd int) (int, error) {
	pidfd, err := unix.PidfdOpen(c.pid, 0)
	if err != nil { // not the first thread of its process
		const pidfdThread = unix.O_EXCL // from Linux 6.9
		if pidfd, err = unix.PidfdOpen(c.pid, pidfdThread); err != nil {
			pidfd, err = unix.PidfdOpen(c.status("Tgid", 10), 0)
		}
	}
	if err != nil {
		return -1, err
	}
	defer unix.Close(pidfd)
	if err := c.waiting(); err != nil {
		return -1, err
	}
	return unix.PidfdGetfd(pidfd, fd, 0)
}
