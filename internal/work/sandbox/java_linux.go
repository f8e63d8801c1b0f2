package sandbox

// javaRule must be a filter's first rule, since every write runs the filter as far as this.
func javaRule() rule { return on("write", ask, is(2, javaNoticeLength), is(0, 2)) }

// dropJavaNotice reports the notice as written. Any other write goes on.
func dropJavaNotice(n *notice, answer *response) {
	var start [len(javaNotice)]byte
	if readMemory(n, n.args[1], start[:]); string(start[:]) == javaNotice {
		answer.value = javaNoticeLength
	} else {
		answer.proceed()
	}
}
