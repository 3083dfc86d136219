// Web stands in for the web server of examples/webapp, so that the cluster
// test pulls no image. It answers with the settings that the Bundle gave it.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
)

func main() {
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, os.Getenv("CURRENCY"), os.Getenv("DATABASE_URL"))
	})))
}
