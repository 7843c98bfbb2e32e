package cve

// The limits, for the tests that go past them.
const (
	MaxSize  = maxSize
	MaxDepth = maxDepth
)
