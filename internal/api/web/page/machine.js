// Shows a volunteer what this machine does for others.
'use strict';

// standing gives the machine's state as a style, a word, a headline and an explanation.
function standing(self) {
  const tasks = count(self.tasks.length, 'task'), stopped = self.suspended && self.tasks.length ? ` It has suspended ${tasks}.` : '';
  if (!self.network) {
    return ['failed', 'revoked', 'This machine was removed from its network',
      'The founder or an admin has revoked its membership, or that of the admin who invited it. It runs no tasks, and cannot submit any. ' +
      'To come back, ask for a new invite, and run peer doctor to see how to join with it.'];
  }
  if (self.busy?.startsWith('drained')) return ['paused', 'paused', self.tasks.length ? 'Draining' : 'Drained', 'This machine lets its running tasks end, and takes no more.'];
  if (!self.slots) return ['waiting', 'lends no cores', 'Lending no cores', 'This peer submits jobs and passes data on, but takes no tasks.'];
  if (self.busy?.startsWith('paused')) return ['paused', 'paused', 'Paused', `This machine is ${self.busy}.${stopped}`];
  if (self.busy) return ['waiting', 'standing by', 'Standing by', `It takes no tasks just now: ${self.busy}.${stopped}`];
  if (self.tasks.length) {
    const submitters = [...new Set(self.tasks.map(task => task.submitter))].sort();
    return ['running', 'working', `Working for ${few(submitters, 3)}`, `${tasks} on ${number(self.cores_held)} of ${count(self.slots, 'core')}.`];
  }
  if (self.members < 2) return ['waiting', 'alone', 'Not in a pool', 'This machine is the only member of its network. To help others, join theirs with an invite, or invite them.'];
  if (!self.peers) return ['paused', 'not connected', 'Not connected', 'No other member can be reached, so no work can come. If they are on, peer doctor says why.'];
  return ['done', 'ready', 'Ready to help', `${count(self.slots, 'core')} on offer, and nothing to do just now.`];
}

// limitFields gives each setting a title, and words for its default.
const limitFields = {
  'slots': ['Cores', cores => `all ${cores}`],
  'max-memory': ['Memory', size => `all ${bytes(size)}`],
  'max-disk': ['Disk', size => `${bytes(size)} free`],
  'when': ['When', (_, self) => `automatic: ${self.when}`, ['idle', 'always']],
  'max-upload': ['Upload a second', () => 'no limit'],
  'max-download': ['Download a second', () => 'no limit'],
  'hours': ['Hours', () => 'any, or such as: mon-fri 19:00-07:00, sat-sun'],
};

function limitsForm({settings, allow_network: network, shares}, self, outcome) {
  const inputs = Object.entries(limitFields).map(([name, [title, describe, options]]) => {
    const {values: [value] = [''], source, default: amount} = settings.find(({key}) => key === name);
    const disabled = source === 'flag' || source === 'variable', shared = {name, disabled, 'data-saved': value};
    const byDefault = options && value ? 'automatic' : describe(amount, self);
    return field(disabled ? `${title} (set by a ${source})` : title, options
      ? html('select', shared, ['', ...options].map(option => html('option', {value: option, selected: option === value}, option || byDefault)))
      : html('input', {...shared, value, placeholder: byDefault, autocomplete: 'off'}));
  });
  return [
    html('form.limits', {'data-form': 'limits'}, inputs, html('.buttons', html('button.primary', 'Save'),
      html(outcome?.failed ? 'span.warning' : 'span.dim', {role: 'status'}, outcome?.text))),
    note('Write sizes like 8G or 500M. An empty field has the default. Running tasks go on.'),
    note(`Tasks ${network ? 'may use the network if they ask' : 'cannot use the network'}. Shared folders: ${shares?.join(', ') ?? 'none'}. `,
      'Only ', html('code', 'peer set'), ' changes these two.'),
  ];
}

function machineView(self, {latest = []} = {}, limits, choices) {
  const to = self.given ?? [];
  const [style, word, headline, explanation] = standing(self);
  const shownCores = Math.min(self.slots, 64), heldCores = Math.ceil(self.cores_held / self.slots * shownCores);
  const taskName = task => [html('b', task.job_name), ' ', phrases(task.step, task.item)];
  const most = Math.max(...to.map(gift => gift.cpu_seconds));
  return html('.stack',
    html('section.card',
      html('.heading', html('h1', headline), html('.buttons', word === 'paused' ? button('primary', 'Resume', 'resume') : self.network && self.slots > 0 &&
        [button('plain', 'Pause for an hour', 'pause', {minutes: 60}), button('plain', 'Pause until I resume', 'pause')])),
      note(explanation),
      self.slots > 0 && html('.slots', {role: 'img', 'aria-label': `${self.cores_held} of ${count(self.slots, 'core')} taken`},
        Array.from({length: shownCores}, (_, i) => html(i < heldCores ? `i.${style}` : 'i'))),
      figures(['CPU time given', duration(self.cpu_seconds_given)], ['CPU time received', duration(self.cpu_seconds_received)],
        ['Machine load', `${Math.round(100 * self.load)}%`], ['Disk used', bytes(self.disk_used)],
        ['Data sent', bytes(self.bytes_sent)], ['Data fetched', bytes(self.bytes_received)])),
    html('.columns',
      html('.stack',
        card(self.suspended && self.tasks.length ? 'Suspended here' : 'Running here', '', self.tasks.length
          ? table(['For', 'Task', 'Began'], self.tasks.toSorted((a, b) => new Date(a.since) - new Date(b.since))
            .map(task => [task.submitter, taskName(task), `${duration(Math.floor(secondsSince(task.since)))} ago`]))
          : note('Nothing just now.')),
        card('What I have given', to.length > 20 && 'more with: peer status --json', to.length
          ? html('.gifts', to.slice(0, 20).map(gift => [html('b', {'data-tip': gift.id ?? ''}, gift.submitter ?? 'others'), meter(most, [['done', gift.cpu_seconds]]),
            html('span.dim', phrases(count(gift.tasks, 'task'), `${duration(gift.cpu_seconds)} of CPU`))]))
          : note('No task has run here for another peer yet.')),
        latest.length > 0 && card('Lately', 'more with: peer log', table(['When?', 'For', 'Task', 'Outcome', 'Took?'], latest.map(entry =>
          [moment(entry.since), entry.submitter, html('span', {'data-tip': entry.command.slice(0, 600)}, taskName(entry)), entry.outcome, duration(entry.seconds)])))),
      html('.stack',
        limits && card('My limits', '', limitsForm(limits, self, choices.saved)),
        self.slots > 0 && card('Sandbox', self.sandbox,
          note(self.sandbox_note || 'A task can write only its own folder, and read the system’s files and the folders that you share.'),
          self.missing_sensors && note(`This machine cannot sense: ${self.missing_sensors.join(', ')}.`)),
        card('This page', '', note(self.link_lasts ? 'A bookmark of it keeps working in this browser, also after a restart.'
          : 'Its link ends when the daemon stops. With the service installed, or the setting lasting-link, it lasts.'),
        html('.buttons', confirmed(choices, 'Replace its key', 'End all links and bookmarks', 'rekey'))))));
}
