package bubble

import "time"

// lines lead out of the bubbles. A channel that was made outside a bubble keeps that
// bubble's clock still while a goroutine waits on it, so what is done outside takes no time.
var lines = make(chan line, 32)

type line struct {
	tasks chan func()
	done  chan struct{}
}

func openLines() {
	for range cap(lines) {
		l := line{make(chan func()), make(chan struct{})}
		lines <- l
		go func() {
			for task := range l.tasks {
				task()
				l.done <- struct{}{}
			}
		}()
	}
}

// outside runs a task outside the bubble. The task must use no context or channel of the bubble.
func outside(task func()) {
	l := <-lines
	l.tasks <- task
	<-l.done
	lines <- l
}

// pause gives the server real time, since its caches do not run on the bubble's clock.
func pause(d time.Duration) { outside(func() { time.Sleep(d) }) }
