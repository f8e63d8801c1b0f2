// Asks the daemon for what the chosen tab shows, and passes the user's actions on.
'use strict';

const refreshEvery = 1000;
const tabs = {machine: 'This machine', jobs: 'Jobs', network: 'Network'};

// answers holds the daemon's latest for each path, and problems why there is no newer one.
const answers = new Map(), problems = new Map(), asking = new Set();
const choices = {search: '', invitation: null, cancelling: null};

async function call(path, args, key = localStorage.token) {
  const response = await fetch(`api/${path}`, {method: args ? 'POST' : 'GET', body: JSON.stringify(args), headers: {Authorization: `Bearer ${key}`}})
    .catch(() => Promise.reject(new Error('the daemon does not answer; once it runs again, get a new link with: peer ui')));
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

function route() {
  const [tab, job] = location.hash.slice(1).split('/'), latest = answers.get('jobs')?.[0];
  return {tab: Object.hasOwn(tabs, tab) ? tab : 'machine', job: job || latest?.id};
}

function wanted() {
  const {tab, job} = route();
  return ['self', ...{machine: ['given'], jobs: job ? ['jobs', `jobs/${job}`] : ['jobs'], network: ['peers', 'functions']}[tab]];
}

// An ended job changes no more, once its results have had time to be written.
const isFinal = answer => answer?.over && secondsSince(answer.ended ?? Date.now()) > 10;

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
  wanted().filter(other => !answers.has(other) && !problems.has(other)).forEach(ask);
  drawSoon();
}

const refresh = () => document.hidden || wanted().forEach(ask);

function jobsView(jobs, id) {
  if (!jobs.length) {
    return card('No jobs yet', '', note('Jobs that you submit from this machine appear here. Try one:'), html('pre', "submit each 'sleep 2; echo {}' ::: a b c d"));
  }
  const job = answers.get(`jobs/${id}`), list = document.querySelector('.jobs + *');
  if (!list) drawSoon(); // The room beside the list is known once that is drawn.
  const buttons = job && !job.over && (choices.cancelling === job.id
    ? [button('plain', 'Keep it', 'confirm'), button('danger', 'Cancel on every peer', 'cancel', {job: job.id})]
    : button('plain', 'Cancel job', 'confirm', {job: job.id}));
  return html('.split',
    html('nav.jobs', {'aria-label': 'Jobs'}, jobs.map(({id: other, name, state, submitted}) =>
      html('a', {href: `#jobs/${other}`, 'aria-current': other === id}, html(`i.dot.${state}`), html('b', name), html('span.dim', phrases(state, moment(submitted)))))),
    html('div', job && list && jobView(job, roomIn('.jobs + *'), buttons)));
}

let frame;
function drawSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

function draw() {
  const {tab, job} = route(), self = answers.get('self');
  const problem = ['action', ...wanted()].map(path => problems.get(path)).find(Boolean);
  Object.assign(document.getElementById('alert'), {hidden: !problem, textContent: problem ?? ''});
  const [style, word] = !self || problems.has('self') ? ['failed', 'out of touch'] : standing(self);
  document.title = phrases(self?.name, word, 'Moyai');
  show('header', html('.brand', html('img', {src: 'icon.svg', alt: ''}), 'Moyai'),
    html('nav', Object.entries(tabs).map(([name, title]) => html('a', {href: `#${name}`, 'aria-current': name === tab}, title))),
    html('.self', html('b', self?.name), (self || problem) && badge(style, word)));
  show('main', html('div', {'data-key': tab}, self && {
    machine: () => machineView(self, answers.get('given')),
    jobs: () => answers.has('jobs') && jobsView(answers.get('jobs'), job),
    network: () => answers.has('peers') && networkView(self, answers.get('peers') ?? [], answers.get('functions'), choices),
  }[tab]()));
}

const actions = {
  pause: args => call('pause', args),
  resume: args => call('resume', args),
  cancel: args => call('cancel', args),
  confirm: ({job}) => (choices.cancelling = job),
  invite: async args => (choices.invitation = await call('invite', args)),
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

async function perform(action, args) {
  problems.clear();
  try {
    await actions[action](args);
  } catch (error) {
    problems.set('action', error.message);
  }
  drawSoon();
  refresh();
}

async function navigate() {
  const key = location.hash.match(/^#key=(\w+)/)?.[1];
  if (key) return perform('enter', key);
  problems.delete('action');
  drawSoon();
  refresh();
}

addEventListener('click', event => {
  const {action, args} = event.target.closest('[data-action]')?.dataset ?? {};
  if (action) perform(action, JSON.parse(args));
});
addEventListener('submit', event => {
  event.preventDefault();
  const {role, uses, days} = Object.fromEntries(new FormData(event.target));
  perform('invite', {role, uses: +uses, days: +days});
});
addEventListener('input', event => {
  if (event.target.type !== 'search') return;
  choices.search = event.target.value;
  drawSoon();
});
addEventListener('hashchange', navigate);
addEventListener('resize', drawSoon);
addEventListener('visibilitychange', refresh);
navigate().then(() => setInterval(refresh, refreshEvery));
