package testcluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync/atomic"
)

var addresses atomic.Int32

// FreeAddress picks a loopback port below the ephemeral range, where no outgoing connection can take it before a controller binds it.
func FreeAddress() string {
	const first, span = 12000, 20000
	for {
		address := fmt.Sprintf("%s:%d", loopback, first+(os.Getpid()*500+int(addresses.Add(1)))%span)
		if l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
}
