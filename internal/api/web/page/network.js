// Shows the members, what they offer, and how to add one.
'use strict';

const shownPeers = 200;

const labelsOf = peer => Object.entries(peer.labels ?? {}).filter(([key]) => key !== 'name' && key !== 'site').map(pair => pair.join('='));

function peerRow(peer, self) {
  const path = peer.id === self.id ? 'self' : peer.path;
  const traffic = peer.bytes_sent + peer.bytes_received > 0 && `↑ ${bytes(peer.bytes_sent)} ↓ ${bytes(peer.bytes_received)}`;
  return html('.peer', {'data-tip': peer.id},
    svg(`svg.link.${path}`, {width: 44, height: 12, 'aria-hidden': 'true'}, svg('path', {d: 'M4 6H38'}), svg('circle.near', {cx: 4, cy: 6, r: 2.5}),
      path === 'relayed' && svg('path.relay', {d: 'M20 2l4 4-4 4-4-4z'}), svg('circle', {cx: 38, cy: 6, r: 5})),
    html('div', html('b', peer.name), ' ', html('span.dim', phrases(peer.role, ...labelsOf(peer)))),
    html('span.dim.path', {self: 'this machine', none: 'not connected'}[path] ?? phrases(path, peer.rtt_ms && `${peer.rtt_ms.toFixed(1)} ms`, traffic)));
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

function inviteForm(invitation) {
  const field = (title, control) => html('label', html('span.dim', title), control);
  const amount = (name, value, max) => html('input', {name, value, max, min: 1, type: 'number', required: true});
  const roles = {member: 'member: submits and computes', worker: 'worker: only computes', admin: 'admin: also invites'};
  return [
    html('form', field('Role', html('select', {name: 'role'}, Object.entries(roles).map(([value, text]) => html('option', {value}, text)))),
      field('Machines', amount('uses', 1, 20000)), field('Days', amount('days', 7, 3650)), html('button.primary', 'Make an invite')),
    invitation && html('.invitation', {'data-key': invitation.token},
      note('Run this on the other machine while this peer is on. Whoever has it can join, so send it privately.'),
      html('pre', `peer join ${invitation.token}`), button('plain', invitation.copied ? 'Copied' : 'Copy', 'copy'),
      invitation.warning && html('p.warning', invitation.warning)),
  ];
}

function networkView(self, peers, functions, {search = '', invitation}) {
  const others = path => number(peers.filter(peer => peer.id !== self.id && peer.path === path).length);
  const found = peers.filter(peer => [peer.name, peer.site, peer.id, ...labelsOf(peer)].join(' ').toLowerCase().includes(search.toLowerCase().trim()));
  return html('.stack',
    html('section.card', html('.heading', html('h1', count(peers.length, 'member'))),
      note(phrases(self.network && `network ${self.network}`, self.role && `you joined as ${self.role}`.replace('joined as founder', 'founded it'))),
      figures(['Direct links', others('direct')], ['Relayed links', others('relayed')], ['Not connected', others('none')],
        ['Sites', number(new Set(peers.map(peer => peer.site)).size)], ['Reachability', self.reachability])),
    html('.columns',
      card('Peers by site', html('input', {type: 'search', value: search, placeholder: 'Find a peer', 'aria-label': 'Find a peer'}),
        sites(found.slice(0, shownPeers), self), found.length === 0 && note('No peer matches.'),
        found.length > shownPeers && note(`Search to see the other ${number(found.length - shownPeers)}.`)),
      html('.stack',
        card('Invite a machine', '', ['founder', 'admin'].includes(self.role) ? inviteForm(invitation) : note('Only the founder and admins can invite.')),
        card('Functions', '', !functions ? note('Asking the peers…') : functions.length ? functions.slice(0, 300).map(offer) : note('No peer that takes tasks is connected.')))));
}
