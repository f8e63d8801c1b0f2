// Shows one job, on the page and in a report.
'use strict';

function timeline({lanes, seconds}, steps, room) {
  const span = seconds || 1;
  const rough = span / (room > 500 ? 7 : 3), power = 10 ** Math.floor(Math.log10(rough));
  const intervals = rough < 10 ? [1, 2, 5, 10].map(n => n * power) : [15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200];
  const interval = intervals.find(n => n >= rough) ?? Math.ceil(rough / 86400) * 86400;
  const ticks = Array.from({length: Math.ceil(0.94 * span / interval)}, (_, i) => i * interval);

  const describe = bar => {
    const first = phrases(steps[bar.step]?.name, bar.item), took = duration(bar.end - bar.start);
    if (bar.tasks > 1) return `${count(bar.tasks, 'task')}, from ${first}\n${phrases(took, bar.failed && `${number(bar.failed)} failed`)}`;
    return `${first}\n${bar.failed ? 'failed after' : bar.running ? 'running for' : 'ran for'} ${took}`;
  };
  const lane = ({peer, tasks, rows}) => {
    const pitch = Math.max(6, Math.min(20, Math.floor(64 / rows.length)));
    return [
      html('.who', {title: peer}, html('b', peer), html('span.dim.optional', number(tasks))),
      svg('svg.lane', {height: rows.length * pitch + 10, role: 'img', 'aria-label': `${count(tasks, 'task')} on ${peer}`},
        ticks.map(tick => svg('line', {x1: percent(tick / span), x2: percent(tick / span), y2: '100%'})),
        rows.map((row, i) => row.map(bar => svg(`rect.bar.${bar.failed ? 'failed' : colourOf(bar.step)}.${bar.running ? 'running' : ''}.${bar.end - bar.start < span / 200 ? 'thin' : ''}`, {
          x: percent(Math.min(bar.start / span, 0.996)), width: percent(Math.max((bar.end - bar.start) / span, 0.004)),
          y: 6 + i * pitch, height: pitch - 2, rx: bar.tasks > 1 ? 0 : 3, 'data-tip': describe(bar),
        })))),
    ];
  };
  return html('.timeline', lanes.map(lane), html('div'),
    svg('svg.axis', {height: 20}, ticks.map(tick => svg('text', {x: percent(tick / span), y: 16}, duration(tick)))));
}

function failure(task, i) {
  const exit = task.exit && !task.error?.includes(`status ${task.exit}`) && `exit status ${task.exit}`;
  const stderr = task.stderr?.replace(/\x1b\[[\d;]*[A-Za-z]/g, '').trimEnd();
  const cut = task.stderr_bytes > new TextEncoder().encode(task.stderr).length;
  return html('details.failure', {open: i < 3, 'data-key': `${task.step} ${task.item}`},
    html('summary', html('b', phrases(task.step, task.item)), ' ',
      html('span.dim', phrases(task.peer && `on ${task.peer}`, exit, task.error, task.attempts > 1 && `tried ${task.attempts} times`))),
    cut && note('Earlier stderr is cut. All of it is printed by submit logs, with --step and --item.'),
    !stderr && note(task.log ? `It wrote nothing to stderr, and ${task.log_path} ends:` : 'It wrote nothing to stderr.'),
    (stderr || task.log) && html('pre', stderr || task.log));
}

const hold = ({step, tasks, reason, peers = []}) => html('.hold',
  html('p', step && html('b', step, tasks > 1 && ` (${count(tasks, 'task')})`, ': '), reason),
  peers.slice(0, 8).map(({peer, reason}) => note(`${peer}: ${reason}`)));

const checkpoints = tasks => table(['Task', 'State?', 'Last checkpoint', 'Resumed'], tasks.map(task => [
  phrases(task.step, task.item), task.state, task.seconds ? `${duration(task.age)} old, at ${duration(task.seconds)}` : 'none',
  (task.resumptions ?? []).map(({peer, seconds}) => `at ${duration(seconds)} on ${peer}`).join(', ')]));

// jobView takes the width that the job's cards have inside, and any buttons for its heading.
function jobView(job, room, buttons) {
  const {total, timeline: {lanes, peer_count: peers}} = job;
  const part = (shown, all, what) => shown < all && `${what} ${number(shown)} of ${number(all)}`;
  return html('.stack', {'data-key': job.id},
    html('section.card',
      html('.heading', html('h1', job.name), badge(job.state), html('.buttons', buttons)),
      note(phrases(job.id, `submitted ${moment(job.submitted)}`, job.coordinator && `coordinated by ${job.coordinator}`,
        job.cancelled_by && `cancelled by ${job.cancelled_by}`)),
      meter(total.total, progressParts(total, 'done')),
      figures(['Tasks done', [number(total.done), ' ', html('span.dim', `of ${number(total.total)}${total.planned ? '' : '+'}`)]],
        job.over ? ['Cached', number(total.cached)] : ['Running', number(total.running)], ['Failed', number(total.failed)],
        [job.over ? 'Took' : 'So far', duration(job.seconds)], ['Peers', number(peers)], ['Written', bytes(total.bytes)])),
    job.steps.length > 0 && card('Steps', part(job.steps.length, job.step_count, 'the first'), graph(job.steps, room)),
    card('Timeline', part(lanes.length, peers, 'the busiest peers:') || 'tasks by peer',
      lanes.length ? timeline(job.timeline, job.steps, room) : note(total.cached ? 'Earlier results were reused.' : 'No task has run.')),
    job.checkpoints && card('Checkpoints', part(job.checkpoints.first.length, job.checkpoints.count, 'the first'), checkpoints(job.checkpoints.first)),
    job.holds && card('Why it waits', '', job.holds.map(hold)),
    job.failures && card('Failures', part(job.failures.length, total.failed, 'the first'), job.failures.map(failure)),
    job.results && card('Results', `in ${job.dir}`, html('p.chips', job.results.map(path => html('code', path)),
      job.result_count > job.results.length && html('span.dim', `and ${number(job.result_count - job.results.length)} more`))));
}

// roomIn is the width inside a card that fills an element.
const roomIn = selector => document.querySelector(selector).clientWidth - 42;
