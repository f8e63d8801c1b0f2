// Shows one job, on the page and in a report.
'use strict';

// jobStanding gives a job's state as a style and a word. A job is not plainly done until its results are written.
function jobStanding({state, over, held, unwritten, write_error: problem, cancelled_by: admin}) {
  if (problem) return ['failed', `${state}, results not written`];
  if (state === 'done' && unwritten) return ['paused', 'done, results not collected'];
  if (held && !over) return ['held', 'held'];
  return [state, admin ? `${state} by ${admin}` : state];
}

// printed shows the end of what a task printed.
function printed(name, text = '', size) {
  const plain = text.replace(/\x1b\[[\d;]*[A-Za-z]/g, '').trimEnd(), cut = size > new TextEncoder().encode(text).length;
  return plain && html(`.${name}`, {'data-key': name}, html('h3', name, cut && html('span.dim', ' (its end; submit logs prints all, with --step and --item)')), html('pre.end', html('span', plain)));
}

// taskView adds what the daemon says when the task is opened. A report has no answers.
function taskView(job, listed, open, answers) {
  const path = `jobs/${job.id}/task?${new URLSearchParams({step: listed.step, item: listed.item, number: listed.number})}`;
  const more = answers?.get(path) ?? {}, task = more.step ? more : listed;
  const exit = task.exit && !task.error?.includes(`status ${task.exit}`) && `exit status ${task.exit}`;
  return html(task.state === 'failed' ? 'details.task.failure' : 'details.task', {open, 'data-key': path, 'data-path': path},
    html('summary', html('b', phrases(task.step, task.item)), ' ',
      html('span.dim', phrases(task.peer && `on ${task.peer}`, exit, task.error, task.attempts > 1 && `tried ${task.attempts} times`))),
    printed('command', more.command), printed('stdout', more.stdout, task.stdout_bytes), printed('stderr', task.stderr, task.stderr_bytes),
    task.log && [note(`It wrote nothing to stderr, and ${task.log_path} ends:`), html('pre.end', html('span', task.log))],
    task.state === 'failed' && !task.stderr && !task.log && note('It wrote nothing to stderr.'),
    more.problem ? warning(more.problem) : answers?.has(path) && !more.step && note('What it prints is shown once it is done or has failed.'),
    task.earlier_attempts?.map(({peer, ended, seconds, error}) => note(`Earlier, on ${peer}: ${phrases(endings[ended] ?? ended, duration(seconds), error)}`)));
}

function hold({step, tasks, items, reason, peers = [], peer_count: all}) {
  const unnamed = all - peers.reduce((sum, group) => sum + group.count, 0);
  return html('.hold',
    html('p', step && html('b', step), items ? ` (${tasks > 1 ? 'items' : 'item'} ${few(items, items.length, tasks)})` : tasks > 1 && ` (${count(tasks, 'task')})`, step && ': ', reason),
    peers.map(group => note(`${few(group.names, group.names.length, group.count)}: ${group.reason}`)),
    unnamed > 0 && note(`${count(unnamed, 'more peer')}: submit why lists them`));
}

// A report is read later, and a job that has ended is not refreshed, so an age would soon be false there.
const checkpoints = (job, live) => table(['Task', 'State?', 'Last checkpoint', 'Resumed'], job.checkpoints.first.map(task => [
  phrases(task.step, task.item), task.state,
  task.seconds ? `${live ? `${duration(task.age)} old` : moment(new Date(job.at) - task.age * 1000)}, at ${duration(task.seconds)}` : 'none',
  (task.resumptions ?? []).map(({peer, seconds}) => `at ${duration(seconds)} on ${peer}`).join(', ')]));

// jobView takes the width that the job's cards have inside, and what only the page has.
function jobView(job, room, {buttons, answers, picked} = {}) {
  const {total, timeline: {lanes, peer_count: peers, losses}} = job;
  const part = (shown, all, what) => shown < all && `${what} ${number(shown)} of ${number(all)}`;
  const steps = job.steps.map(step => ({...step, cancelled: job.cancelled && step.total - step.done - step.failed - step.skipped}));
  const counts = Object.entries({Failed: total.failed, Cancelled: job.cancelled}).filter(([, n]) => n);
  return html('.stack', {'data-key': job.id},
    html('section.card',
      html('.heading', html('h1', job.name), badge(...jobStanding(job)), html('.buttons', buttons)),
      note(phrases(job.id, `submitted ${moment(job.submitted)}`, job.coordinator && `coordinated by ${job.coordinator}`,
        !answers && `reported ${moment(job.at)}`)),
      job.error && html('pre.cause', job.error),
      job.write_error ? html('pre.cause', job.write_error)
        : job.unwritten > 0 && warning(`To write its ${count(job.unwritten, 'result')} to ${job.dir}, run: `, html('code', `submit wait ${job.id}`)),
      meter(total.total, progressParts({...total, cancelled: job.cancelled}, 'done')),
      figures(['Tasks done', [number(total.done), ' ', html('span.dim', `of ${number(total.total)}${total.planned ? '' : '+'}`)]],
        job.over ? ['Cached', number(total.cached)] : ['Running', number(total.running)], ...counts.map(([name, n]) => [name, number(n)]),
        [job.over ? 'Took' : 'So far', duration(job.seconds)], ['Peers', number(peers)], ['Output', bytes(total.bytes)]),
      losses && html('p.warning.losses', 'Work was lost with ', few(losses.map(({peer, runs}) => `${peer} (${count(runs, 'run')})`), 20),
        '. Tasks that a lost peer was running, or whose outputs only it held, must run again, so “done” can fall.')),
    steps.length > 0 && card('Steps', part(steps.length, job.step_count, 'the first'), graph(steps, room)),
    card('Timeline', part(lanes.length, peers, 'the busiest peers:') || 'every run, by peer',
      lanes.length ? timeline(job.timeline, steps, room) : note(total.cached ? 'Earlier results were reused.' : 'No task has run.'),
      picked && taskView(job, picked, true, answers)),
    job.holds && card('Why it waits', part(job.holds.length, job.hold_count, 'submit why has all; here'), job.holds.map(hold)),
    job.checkpoints && card('Checkpoints', part(job.checkpoints.first.length, job.checkpoints.count, 'the first'), checkpoints(job, answers && !job.over)),
    job.failures && card('Failures', part(job.failures.length, total.failed, 'the latest and the first:') || 'the latest first',
      job.failures.map((task, i) => taskView(job, task, i < 3, answers))),
    answers && job.finished && card('Commands and output', part(job.finished.length, total.done, 'click a bar for any task; here'),
      job.finished.map(task => taskView(job, task, false, answers))),
    job.results && card('Results', `in ${job.dir}`, html('p.chips', job.results.map(path => html('code', path)),
      job.result_count > job.results.length && html('span.dim', `and ${number(job.result_count - job.results.length)} more`))));
}

// roomIn is the width inside a card that fills an element.
const roomIn = selector => document.querySelector(selector).clientWidth - 42;
