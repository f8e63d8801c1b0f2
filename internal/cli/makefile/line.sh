# make's shell runs this in place of a line, with the real command as its arguments.
# $(shell) comes with no rule. make gives its jobserver's pipe only to a line with a + or $(MAKE).
moyai_jobserver=${MAKEFLAGS-}
moyai_jobserver=${moyai_jobserver##*--jobserver-auth=}
if [ -z "${MOYAI_MAKE_RULE-}" ] || [ -p "/dev/fd/${moyai_jobserver%%,*}" ]; then
	unset MOYAI_MAKE_RULE
	exec "$@"
fi
