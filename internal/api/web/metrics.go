package web

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/moyai-net/moyai/jobs"
)

// jobsPatience bounds the wait for the peers that carry detached jobs, well within a scrape's.
const jobsPatience = 3 * time.Second

// Metrics serves /metrics at an address. It needs no token, so it tells only counts, and no names.
func (s *Server) Metrics(address string) (net.Addr, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics{s}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	addr, err := s.serve(address, mux)
	if err != nil {
		return nil, fmt.Errorf("serve the metrics: %w\n  give --metrics another address", err)
	}
	return addr, nil
}

type metrics struct{ *Server }

// Describe names no metric, which lets a scrape leave one out.
func (metrics) Describe(chan<- *prometheus.Desc) {}

func (s metrics) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	one := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("moyai_"+name, help, nil, nil), kind, value)
	}
	by := func(name, help, label string, counts map[string]int) {
		desc := prometheus.NewDesc("moyai_"+name, help, []string{label}, nil)
		for value, count := range counts {
			out <- prometheus.MustNewConstMetric(desc, gauge, float64(count), value)
		}
	}

	status, taking := s.node.Status(), 0.0
	if status.Slots > 0 && status.Busy == "" {
		taking = 1
	}
	one(gauge, "slots", "Cores that this peer lends.", float64(status.Slots))
	one(gauge, "taking_tasks", "1 while this peer takes tasks.", taking)
	one(gauge, "tasks_running", "Tasks that run on this peer.", float64(len(status.Tasks)))
	one(gauge, "disk_used_bytes", "Disk that blocks and tasks take.", float64(status.DiskUsed))
	one(gauge, "disk_limit_bytes", "The limit on that, or 0.", float64(status.DiskLimit))
	one(counter, "cpu_given_seconds_total", "CPU time of the tasks that ran here for other peers.", status.CPUSecondsGiven)
	one(counter, "cpu_received_seconds_total", "CPU time of this peer's jobs.", status.CPUSecondsReceived)
	one(counter, "blocks_sent_bytes_total", "Blocks sent to other peers.", float64(status.BytesSent))
	one(counter, "blocks_received_bytes_total", "Blocks fetched from other peers.", float64(status.BytesReceived))

	paths := map[string]int{"direct": 0, "relayed": 0, "none": 0}
	for _, p := range s.node.Peers() {
		if p.ID != status.ID {
			paths[p.Path]++
		}
	}
	by("peers", "Other known members, by the path to them.", "path", paths)

	states := map[string]int{}
	for _, state := range []jobs.State{jobs.Waiting, jobs.Running, jobs.Done, jobs.Failed, jobs.Cancelled} {
		states[string(state)] = 0
	}
	ctx, cancel := context.WithTimeout(s.ctx, jobsPatience)
	defer cancel()
	if submitted, err := s.node.Jobs(ctx); err == nil {
		for _, job := range submitted {
			states[string(job.State)]++
		}
		by("jobs", "Jobs in this peer's journal, by state.", "state", states)
	}
}
