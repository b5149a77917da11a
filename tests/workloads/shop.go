package main

import (
	"net/http"
	_ "net/http/pprof"
	"os"
	"sync"
)

type visit struct {
	before *visit
	_      [88]byte
}

var (
	lock   sync.Mutex
	last   *visit
	recent [1000][]byte
	count  int
	never  = make(chan bool)
)

func wait() {
	<-never // goroutine
}

func handle(response http.ResponseWriter, request *http.Request) {
	lock.Lock()
	defer lock.Unlock()
	count++
	switch request.URL.Path {
	case "/small":
		last = &visit{before: last} // small
	case "/lru":
		recent[count%len(recent)] = make([]byte, 10_000)
	case "/goroutine":
		if count%20 == 0 {
			go wait()
		}
	}
	response.Write([]byte("ok"))
}

func main() {
	http.HandleFunc("/", handle)
	http.ListenAndServe("127.0.0.1:"+os.Args[1], nil)
}
