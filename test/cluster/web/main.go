// Web stands in for the web server of examples/webapp, so that the cluster
// test pulls no image. It answers with the settings that the Bundle gave it.
//
// With a URL as its argument it calls that without pause, and answers with how many calls succeeded and failed.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

func main() {
	answer := func() string { return os.Getenv("CURRENCY") + " " + os.Getenv("DATABASE_URL") }
	if len(os.Args) > 1 {
		var succeeded, failed atomic.Int64
		go call(os.Args[1], &succeeded, &failed)
		answer = func() string { return fmt.Sprint(succeeded.Load(), failed.Load()) }
	}
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, answer()) })))
}

// call uses a new connection each time, so that each call depends on the Service's endpoints.
func call(url string, succeeded, failed *atomic.Int64) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for range time.Tick(20 * time.Millisecond) {
		resp, err := client.Get(url)
		if err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
			succeeded.Add(1)
		} else {
			log.Print(err)
			failed.Add(1)
		}
	}
}
