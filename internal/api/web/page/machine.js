// Shows a volunteer what this machine does for others.
'use strict';

// standing gives the machine's state as a style, a word, a headline and an explanation.
function standing(self) {
  if (!self.network) return ['failed', 'not a member', 'No longer a member', 'To find out why, run: peer doctor'];
  if (self.busy?.startsWith('drained')) return ['paused', 'paused', self.tasks.length ? 'Draining' : 'Drained', 'This machine lets its running tasks end, and takes no more.'];
  if (!self.slots) return ['waiting', 'lends no cores', 'Lending no cores', 'This peer submits jobs and passes data on, but takes no tasks.'];
  if (self.busy?.startsWith('paused')) return ['paused', 'paused', 'Paused', `This machine is ${self.busy}.`];
  if (self.busy) return ['waiting', 'standing by', 'Standing by', `It takes no tasks just now: ${self.busy}.`];
  if (!self.tasks.length) return ['done', 'ready', 'Ready to help', `${count(self.slots, 'core')} on offer, and nothing to do just now.`];
  const submitters = [...new Set(self.tasks.map(task => task.submitter))].sort();
  return ['running', 'working', `Working for ${few(submitters, 3)}`, `${count(self.tasks.length, 'task')}, with ${count(self.slots, 'core')} on offer.`];
}

function machineView(self, {latest = []} = {}) {
  const to = self.given ?? [];
  const [style, word, headline, explanation] = standing(self);
  const taskName = task => [html('b', task.job_name), ' ', phrases(task.step, task.item)];
  const most = Math.max(...to.map(gift => gift.cpu_seconds));
  return html('.stack',
    html('section.card',
      html('.heading', html('h1', headline), html('.buttons', word === 'paused' ? button('primary', 'Resume', 'resume') : self.slots > 0 &&
        [button('plain', 'Pause for an hour', 'pause', {minutes: 60}), button('plain', 'Pause until I resume', 'pause')])),
      note(explanation),
      self.slots > 0 && html('.slots', Array.from({length: Math.min(self.slots, 64)}, (_, i) => html(i < self.tasks.length ? `i.${style}` : 'i'))),
      figures(['CPU time given', duration(self.cpu_seconds_given)], ['CPU time received', duration(self.cpu_seconds_received)],
        ['Machine load', `${Math.round(100 * self.load)}%`], ['Disk used', bytes(self.disk_used)],
        ['Data sent', bytes(self.bytes_sent)], ['Data fetched', bytes(self.bytes_received)])),
    html('.columns',
      html('.stack',
        card('Running here', '', self.tasks.length
          ? table(['For', 'Task', 'So far'], self.tasks.toSorted((a, b) => new Date(a.since) - new Date(b.since))
            .map(task => [task.submitter, taskName(task), duration(Math.floor(secondsSince(task.since)))]))
          : note('Nothing just now.')),
        card('What I have given', to.length > 20 && 'more with: peer status --json', to.length
          ? html('.gifts', to.slice(0, 20).map(gift => [html('b', {'data-tip': gift.id ?? ''}, gift.submitter ?? 'others'), meter(most, [['done', gift.cpu_seconds]]),
            html('span.dim', phrases(count(gift.tasks, 'task'), `${duration(gift.cpu_seconds)} of CPU`))]))
          : note('No task has run here for another peer yet.')),
        latest.length > 0 && card('Lately', 'more with: peer log', table(['When?', 'For', 'Task', 'Outcome', 'Took?'], latest.map(entry =>
          [moment(entry.since), entry.submitter, html('span', {'data-tip': entry.command.slice(0, 600)}, taskName(entry)), entry.outcome, duration(entry.seconds)])))),
      html('.stack',
        card('My limits', '', table(['Limit', 'Now', 'Example'], self.limits.map(({title, value, example}) => [title, html('b', value), html('code', example)])),
          note('To change one, give such an argument to ', html('code', 'peer set'), '. Running tasks go on.')),
        self.slots > 0 && card('Sandbox', self.sandbox,
          note(self.sandbox_note || 'A task can write only its own folder, and read the system’s files and the folders that you share.'),
          self.missing_sensors && note(`This machine cannot sense: ${self.missing_sensors.join(', ')}.`)))));
}
