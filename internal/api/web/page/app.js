// Asks the daemon for what the chosen tab shows, and passes the user's actions on.
'use strict';

// The daemon always answers about itself at once, so a short wait for that shows that it hangs.
const refreshEvery = 1000, selfPatience = 5000, patience = 60000;
const tabs = {machine: 'This machine', jobs: 'Jobs', network: 'Network'};

// answers holds the daemon's latest for each path, and problems why there is no newer one.
const answers = new Map(), problems = new Map(), asking = new Set();
const choices = {search: ''};

async function call(path, args, key = localStorage.token) {
  let response, text;
  try {
    response = await fetch(`api/${path}`, {method: args ? 'POST' : 'GET', body: JSON.stringify(args), headers: {Authorization: `Bearer ${key}`},
      signal: AbortSignal.timeout(path === 'self' ? selfPatience : patience)});
    text = await response.text();
  } catch {
    throw new Error(answers.get('self')?.link_lasts ? 'the daemon does not answer; this page goes on when it does'
      : 'the daemon does not answer; if it has stopped, start it and get a new link with: peer ui');
  }
  if (!response.ok) throw new Error(text.trim());
  return JSON.parse(text);
}

function route() {
  const [tab, job] = location.hash.slice(1).split('/');
  return {tab: Object.hasOwn(tabs, tab) ? tab : 'machine', job};
}

function wanted() {
  const {tab, job} = route(), opened = [...document.querySelectorAll('details[open][data-path]')].map(task => task.dataset.path);
  return ['self', ...{machine: ['given', 'limits'], jobs: job ? ['jobs', `jobs/${job}`, ...opened] : ['jobs'], network: ['pool', 'functions']}[tab]];
}

// A settled job changes no more, nor does a task that has ended.
const isFinal = answer => answer?.settled || (answer?.step && !answer.problem);

async function ask(path) {
  if (asking.has(path) || isFinal(answers.get(path))) return;
  asking.add(path);
  try {
    answers.set(path, await call(path));
    problems.delete(path);
  } catch (error) {
    problems.set(path, error.message);
  }
  asking.delete(path);
  drawSoon();
}

const refresh = () => document.hidden || wanted().forEach(ask);

function jobButtons({id: job, over, held, priority = 0}) {
  const cancel = confirmed(choices, 'Cancel job', 'Cancel on every peer', 'cancel', {job});
  return !over && [!Array.isArray(cancel) && [
    html('form.priority', {'data-form': 'priority'}, field('Priority', html('input', {name: 'priority', type: 'number', value: priority, required: true})), html('button', 'Set')),
    held ? button('primary', 'Release', 'release', {job}) : button('plain', 'Hold', 'hold', {job})], cancel];
}

function jobsView(jobs, id) {
  if (!jobs.length) {
    return card('No jobs yet', '', note('Jobs that you submit from this machine appear here. Try one:'), html('pre', "submit each 'sleep 2; echo {}' ::: a b c d"));
  }
  const job = answers.get(`jobs/${id}`), list = document.querySelector('.jobs + *');
  if (!list) drawSoon(); // The room beside the list is known once that is drawn.
  const entry = listed => {
    const [style, word] = jobStanding(listed);
    return html('a', {href: `#jobs/${listed.id}`, 'aria-current': listed.id === id, 'data-key': listed.id},
      html(`i.dot.${style}`), html('b', listed.name), html('span.dim', phrases(word, moment(listed.submitted))));
  };
  return html('.split', html('nav.jobs', {'aria-label': 'Jobs'}, jobs.map(entry)),
    html('div', job && list && jobView(job, roomIn('.jobs + *'), {buttons: jobButtons(job), answers, picked: choices.picked})));
}

let frame;
function drawSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

function draw() {
  // The latest job goes into the address, so that a later one does not take its place.
  const latest = answers.get('jobs')?.[0];
  if (latest && location.hash === '#jobs') history.replaceState(null, '', `#jobs/${latest.id}`);
  // What a daemon said before it stopped answering may no longer be so.
  const {tab, job} = route(), lost = problems.get('self'), self = !lost && answers.get('self');
  const problem = ['action', ...wanted()].map(path => problems.get(path)).find(Boolean);
  Object.assign(document.getElementById('alert'), {hidden: !problem, textContent: problem ?? ''});
  const [style, word, headline, explanation] = self ? standing(self) : lost ? ['failed', 'out of touch'] : [];
  document.title = phrases(answers.get('self')?.name, word, 'Moyai');
  show('header', html('.brand', html('img', {src: 'icon.svg', alt: ''}), 'Moyai'),
    html('nav', Object.entries(tabs).map(([name, title]) => html('a', {href: `#${name}`, 'aria-current': name === tab}, title))),
    html('.self', html('b', answers.get('self')?.name), word && badge(style, word)));
  show('main', html('.stack', {'data-key': tab}, self && [!self.network && tab !== 'machine' && card(headline, '', note(explanation)), {
    machine: () => machineView(self, answers.get('given'), answers.get('limits'), choices),
    jobs: () => answers.has('jobs') && jobsView(answers.get('jobs'), job),
    network: () => self.network && answers.has('pool') && networkView(self, answers.get('pool'), answers.get('functions'), choices),
  }[tab]()]));
  wanted().filter(path => !answers.has(path) && !problems.has(path)).forEach(ask);
}

// Actions that are not here go to the daemon as they are.
const actions = {
  confirm: ({subject}) => (choices.confirming = subject),
  relent() {},
  pick: task => (choices.picked = task),
  priority: form => call('priority', {job: route().job, priority: +form.priority.value}),
  async overrule(args) {
    const {submitter, late, told} = await call('overrule', args);
    choices.overruled = late ? 'The job had ended by itself.' : `The job is cancelled, and ${submitter} ${told ? 'has been told' : 'will be told when next on'}.`;
  },
  async limits(form) {
    const changed = [...form.querySelectorAll('[data-saved]')].filter(input => input.value !== input.dataset.saved);
    try {
      await call('limits', Object.fromEntries(changed.map(input => [input.name, input.value.trim()])));
    } catch (error) {
      return (choices.saved = {failed: true, text: error.message});
    }
    answers.set('limits', await call('limits'));
    choices.saved = {text: 'Saved, and in force.'};
    draw();
    form.reset();
  },
  async invite(form) {
    const {role, uses, days} = Object.fromEntries(new FormData(form)), args = {role, uses: +uses, days: +days};
    choices.invitation = {...await call('invite', args), ...args, until: Date.now() + days * 86400e3};
  },
  hide: () => delete choices.invitation,
  async rekey() {
    const link = await call('rekey', {});
    delete localStorage.token;
    location.replace(link);
  },
  async copy() {
    await navigator.clipboard.writeText(`peer join ${choices.invitation.token}`);
    choices.invitation.copied = true;
  },
  // The key leaves the address bar, and so stays out of bookmarks and screenshots.
  async enter(key) {
    history.replaceState(null, '', location.pathname);
    localStorage.token = await call('token', {}, key);
  },
};

let acting = false;
async function perform(action, args) {
  if (acting) return;
  acting = true;
  problems.delete('action');
  delete choices.confirming;
  try {
    await (action in actions ? actions[action](args) : call(action, args));
  } catch (error) {
    problems.set('action', error.message);
  }
  acting = false;
  drawSoon();
  refresh();
}

async function navigate() {
  const key = location.hash.match(/^#key=(\w+)/)?.[1];
  if (key) return perform('enter', key);
  problems.delete('action');
  ['confirming', 'picked', 'saved', 'overruled'].forEach(choice => delete choices[choice]);
  drawSoon();
  refresh();
}

// The second click of a double click, or a key that is held down, would land on the button that has replaced the first.
addEventListener('click', event => {
  const {action, args} = event.target.closest('[data-action]')?.dataset ?? {};
  if (event.detail > 1 && event.target.closest('button')) event.preventDefault();
  else if (action) perform(action, JSON.parse(args));
});
addEventListener('keydown', event => event.repeat && event.key === 'Enter' && event.preventDefault());
addEventListener('submit', event => {
  event.preventDefault();
  perform(event.target.dataset.form, event.target);
});
addEventListener('input', event => {
  if (event.target.type === 'search') choices.search = event.target.value;
  delete choices.saved;
  drawSoon();
});
addEventListener('toggle', drawSoon, true);
addEventListener('hashchange', navigate);
addEventListener('resize', drawSoon);
addEventListener('visibilitychange', () => {
  if (document.hidden) document.title = phrases(answers.get('self')?.name, 'Moyai'); // A hidden page asks nothing, so it knows no state.
  refresh();
});
navigate().then(() => setInterval(refresh, refreshEvery));
