// Shows the members, what they do and offer, and how to add one.
'use strict';

const shownPeers = 200, shownRows = 100;

const labelsOf = peer => Object.entries(peer.labels ?? {}).filter(([key]) => key !== 'name' && key !== 'site').map(pair => pair.join('='));

// A peer that takes no tasks has suspended those that it holds, unless it drains.
function loadOf({answered, slots, running, state}) {
  if (!answered || !slots) return state === 'not connected' ? '' : state;
  const suspended = state && !state.startsWith('drained');
  return phrases(count(slots, 'core'), running ? `${count(running, 'task')} ${suspended ? 'suspended' : 'running'}` : !state && 'idle', state);
}

function peerRow(peer, self) {
  const path = peer.id === self.id ? 'self' : peer.path;
  const traffic = peer.bytes_sent + peer.bytes_received > 0 && `↑ ${bytes(peer.bytes_sent)} ↓ ${bytes(peer.bytes_received)}`;
  return html('.peer', {'data-tip': peer.id},
    svg(`svg.link.${path}`, {width: 44, height: 12, 'aria-hidden': 'true'}, svg('path', {d: 'M4 6H38'}), svg('circle.near', {cx: 4, cy: 6, r: 2.5}),
      path === 'relayed' && svg('path.relay', {d: 'M20 2l4 4-4 4-4-4z'}), svg('circle', {cx: 38, cy: 6, r: 5})),
    html('div', html('b', peer.name), ' ', html('span.dim', phrases(peer.role, ...labelsOf(peer), peer.version))),
    html('span.dim.path', {self: 'this machine', none: 'not connected'}[path] ?? phrases(path, peer.rtt_ms && `${peer.rtt_ms.toFixed(1)} ms`, traffic)),
    html('span.load', loadOf(peer)));
}

// sites nests peers by the parts of a site such as /tokyo/lab. Any other name, such as a subnet, is one part.
function sites(peers, self, depth = 0) {
  const partOf = ({site}) => (site.startsWith('/') ? site.split('/').filter(Boolean).slice(0, 6) : [site || 'site unknown'])[depth];
  const groups = new Map();
  for (const peer of peers) groups.set(partOf(peer), [...groups.get(partOf(peer)) ?? [], peer]);
  return [groups.get(undefined)?.map(peer => peerRow(peer, self)),
    [...groups.keys()].filter(Boolean).sort().map(name => html('.site', html('h3', name), sites(groups.get(name), self, depth + 1)))];
}

const offer = ({name, version, doc, params, providers}) => html('details.function', {'data-key': name},
  html('summary', html('code', html('b', name), params?.length > 0 && `(${params.map(param => param.name).join(', ')})`), ' ',
    html('span.dim', phrases(version, count(providers.length, 'peer'))), html('p.dim', doc)),
  params?.length > 0 && table(['Parameter', 'Mode', 'Type', 'About?'], params.map(param => [html('code', param.name), param.mode, param.type, param.doc])),
  note(`Offered by ${few(providers, 12)}.`));

const roles = {member: 'submits and computes', worker: 'only computes', admin: 'also invites, revokes and cancels any job'};

function inviteForm(invitation) {
  const amount = (name, value, max) => html('input', {name, value, max, min: 1, type: 'number', required: true});
  return [
    html('form.invite', {'data-form': 'invite'},
      field('Role', html('select', {name: 'role'}, Object.entries(roles).map(([value, text]) => html('option', {value}, `${value}: ${text}`)))),
      field('Machines', amount('uses', 1, 20000)), field('Days', amount('days', 7, 3650)), html('button.primary', 'Make an invite')),
    invitation && html('.invitation', {'data-key': invitation.token},
      html(invitation.role === 'admin' ? 'p.grant.warning' : 'p.grant', `This token lets ${count(invitation.uses, 'machine')} join as `, html('b', invitation.role),
        ` (${roles[invitation.role]}), until ${moment(invitation.until)}.`),
      note('Run this on the other machine while this peer is on. Whoever has it can join, so send it privately.'),
      html('pre', `peer join ${invitation.token}`), invitation.warning && warning(invitation.warning),
      html('.buttons', button('plain', invitation.copied ? 'Copied' : 'Copy', 'copy'), button('plain', 'Hide', 'hide'))),
  ];
}

const isAdmin = self => ['founder', 'admin'].includes(self.role);

// A large pool is asked seldom, so its figures can be minutes old.
const ageOf = peers => `up to ${duration(Math.max(1, ...peers.filter(peer => peer.answered).map(peer => peer.age_seconds)))} old`;

function liveJobs(jobs, peers, self, choices) {
  const shown = jobs.slice(0, shownRows), more = jobs.length - shown.length + peers.reduce((sum, peer) => sum + (peer.unlisted_jobs ?? 0), 0);
  const row = job => [job.submitter, job.submitter_id === self.id ? html('a.job', {href: `#jobs/${job.id}`}, job.name) : html('b', job.name), badge(job.state),
    phrases(!job.partial && `${number(job.done)} of ${number(job.total)} done`, `${number(job.running)} running`, job.failed && `${number(job.failed)} failed`),
    html('.buttons', isAdmin(self) && job.submitter_id !== self.id && confirmed(choices, 'Cancel', `Cancel ${job.submitter}’s job`, 'overrule', {job: job.id}))];
  return card('Live jobs', `of all members, ${ageOf(peers)}`, choices.overruled && html('p', {role: 'status'}, choices.overruled),
    shown.length ? table(['Whose', 'Job', 'State', 'Tasks?', ''], shown.map(row), shown.map(job => job.submitter_id + job.id)) : note('No member that answers has a live job.'),
    more > 0 && note(`${count(more, 'more job')} are not listed.`));
}

function givers(peers) {
  const all = peers.filter(peer => peer.cpu_seconds_given > 0).sort((a, b) => b.cpu_seconds_given - a.cpu_seconds_given);
  return card('Who has given', all.length > shownRows && `the first ${shownRows} of ${number(all.length)}`,
    all.length > 0 && html('.gifts', all.slice(0, shownRows).map(({id, name, cpu_seconds_given: given}) =>
      [html('b', {'data-tip': id}, name), meter(all[0].cpu_seconds_given, [['done', given]]), html('span.dim', `${duration(given)} of CPU`)])),
    note(all.length ? 'Each figure is that peer’s own claim, which nobody checks. Peers that are off are missing.' : 'No peer that answers claims to have given any CPU time.'));
}

function networkView(self, pool, functions, choices) {
  const peers = pool.peers ?? [], {search, invitation} = choices;
  const others = path => number(peers.filter(peer => peer.id !== self.id && peer.path === path).length);
  const found = peers.filter(peer => [peer.name, peer.site, peer.id, ...labelsOf(peer)].join(' ').toLowerCase().includes(search.toLowerCase().trim()));
  return html('.stack',
    html('section.card', html('.heading', html('h1', count(peers.length, 'member'))),
      note(phrases(self.network && `network ${self.network}`, self.role && `you joined as ${self.role}`.replace('joined as founder', 'founded it'))),
      figures(['Direct links', others('direct')], ['Relayed links', others('relayed')], ['Not connected', others('none')],
        ['Cores on offer', number(peers.reduce((sum, peer) => sum + (peer.state ? 0 : peer.slots), 0))],
        ['Sites', number(new Set(peers.map(peer => peer.site)).size)], ['Reachability', self.reachability])),
    liveJobs(pool.jobs ?? [], peers, self, choices),
    html('.columns',
      card('Peers by site', html('input', {type: 'search', value: search, placeholder: 'Find a peer', 'aria-label': 'Find a peer'}),
        sites(found.slice(0, shownPeers), self), found.length === 0 && note('No peer matches.'),
        found.length > shownPeers && note(`Search to see the other ${number(found.length - shownPeers)}.`),
        note(`Loads are the peers’ own claims, ${ageOf(peers)}.`)),
      html('.stack',
        givers(peers),
        card('Invite a machine', '', isAdmin(self) ? inviteForm(invitation) : note('Only the founder and admins can invite.')),
        card('Functions', '', !functions ? note('Asking the peers…') : functions.length ? functions.slice(0, 300).map(offer) : note('No peer that takes tasks is connected.')))));
}
