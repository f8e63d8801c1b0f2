package availability

// Change replaces [Config.When], [Config.Hours] and [Config.Tasks], and applies the new verdict before it returns.
// Tasks that were given once stay under the rules, since some may still be running.
func (r *Rules) Change(when, hours string, tasks Tasks) error {
	parsed, err := parse(when, hours)
	if err != nil {
		return err
	}
	return r.ask(func() {
		r.hours = parsed
		if tasks != nil && r.config.Tasks == nil {
			r.config.Tasks = tasks
			// They have heard no verdict yet.
			status := r.Status()
			status.Busy = ""
			r.status.Store(&status)
		}
		r.watchFor(when)
	}, func() error { return nil })
}

// watchFor chooses what to sense.
func (r *Rules) watchFor(when string) {
	switch m := r.sensed; {
	case m == nil || when == "" && !m.desktop:
		when = whenAlways
	case when == "":
		when = whenIdle
	}
	if r.config.When = when; r.config.Tasks == nil {
		return
	}
	if r.machine = r.sensed; when != whenIdle {
		r.idle = nil
	} else if r.idle == nil {
		r.idle = &idleWatch{machine: r.machine}
	}
}
