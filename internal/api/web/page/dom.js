// Builds and updates elements, and writes quantities. Strings only ever become text nodes.
'use strict';

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

// html('p.note.wide', {title}, ...children); the attributes may be left out.
const maker = create => (selector, ...rest) => {
  const [tag, ...classes] = selector.split('.');
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(create(tag || 'div'), {class: classes.filter(Boolean).join(' ') || null, ...attributes}, rest);
};
const html = maker(tag => document.createElement(tag));
const svg = maker(tag => document.createElementNS('http://www.w3.org/2000/svg', tag));

// update gives an element new children, and keeps those that are alike, so that
// focus, selection, scrolling and half-filled forms outlast a refresh.
function update(element, children) {
  const alike = (a, b) => a.nodeName === b.nodeName && a.dataset?.key === b.dataset?.key;
  let next = element.firstChild;
  const dropUntil = kept => {
    while (next !== kept) {
      const dropped = next;
      next = next.nextSibling;
      dropped.remove();
    }
  };
  for (const fresh of children) {
    let node = next;
    while (node && !alike(node, fresh)) node = node.nextSibling;
    if (!node) {
      element.insertBefore(fresh, next);
      continue;
    }
    dropUntil(node);
    next = node.nextSibling;
    if (node.nodeType !== Node.TEXT_NODE) renew(node, fresh);
    else if (node.data !== fresh.data) node.data = fresh.data;
  }
  dropUntil(null);
}

function renew(node, fresh) {
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === 'open' || name === 'tabindex' || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  update(node, [...fresh.childNodes]);
}

// If the focus goes with an element, it passes to the last button that has taken its place, or to what is left around it.
function show(selector, ...children) {
  const around = [];
  for (let element = document.activeElement; element; element = element.parentElement) around.push(element);
  update(document.querySelector(selector), [...html('div', children).childNodes]);
  const left = around.find((element, i) => element.isConnected && (i === 0 || element.hasChildNodes()));
  if (left === around[0]) return;
  const heir = (left.matches('.buttons') && left.querySelector('button:last-of-type')) || fill(left, {tabindex: -1}, []);
  heir.focus({preventScroll: true});
}

const number = n => n.toLocaleString('en');
const count = (n, thing) => `${number(n)} ${thing}${n === 1 ? '' : 's'}`;
const percent = share => `${(100 * share).toFixed(3)}%`;
const phrases = (...parts) => parts.filter(Boolean).join(' · ');
const secondsSince = time => Math.max(0, (Date.now() - new Date(time)) / 1000);
const moment = time => new Date(time).toLocaleString([], {month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit'});
const few = (names, limit, all = names.length) => names.slice(0, limit).join(', ') + (all > limit ? ` and ${number(all - limit)} more` : '');

function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10)), value = n / 1024 ** power;
  return `${+value.toFixed(value < 10 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${+(seconds * 1000).toPrecision(2)}ms`;
  if (seconds < 10) return `${+seconds.toFixed(1)}s`;
  const whole = Math.round(seconds);
  const parts = [[whole / 86400, 'd'], [whole / 3600 % 24, 'h'], [whole / 60 % 60, 'm'], [whole % 60, 's']];
  const first = parts.findIndex(([n]) => n >= 1);
  return parts.slice(first, first + 2).filter(([n]) => n >= 1).map(([n, unit]) => Math.floor(n) + unit).join(' ');
}

const card = (title, aside, ...body) => html('section.card', {'data-key': title}, html('.heading', html('h2', title), html('span.dim', aside)), body);
const note = (...text) => html('p.dim', text);
const badge = (state, text = state) => html(`span.badge.${state}`, text);
const figures = (...pairs) => html('dl.figures', pairs.map(([name, value]) => html('div', html('dt', name), html('dd', value))));
const button = (style, text, action, args = {}) =>
  html(`button.${style}`, {type: 'button', 'data-key': action, 'data-action': action, 'data-args': JSON.stringify(args)}, text);
const warning = (...text) => html('p.warning', text);
const field = (title, control) => html('label', html('span.dim', title), control);

// confirmed is a button that asks first. The way back comes last, and so gets the focus and lies under the pointer.
function confirmed(choices, text, earnest, action, args = {}) {
  const subject = phrases(action, args.job);
  return choices.confirming === subject ? [button('danger', earnest, action, args), button('plain', 'Keep it', 'relent')] : button('plain', text, 'confirm', {subject});
}

// table leaves out the columns whose headings end in "?" on a narrow screen. Rows with buttons need keys.
function table(headings, rows, keys = []) {
  const cell = (tag, content, i) => html(headings[i].endsWith('?') ? `${tag}.optional` : tag, content);
  return html('table',
    html('thead', html('tr', headings.map((heading, i) => cell('th', heading.replace('?', ''), i)))),
    html('tbody', rows.map((row, at) => html('tr', {'data-key': keys[at]}, row.map((content, i) => cell('td', content, i))))));
}

// meter draws [class, amount] pairs side by side, as shares of a total.
function meter(total, parts) {
  let used = 0;
  return svg('svg.meter', {'aria-hidden': 'true'}, svg('rect.track', {width: '100%', height: '100%'}),
    parts.map(([style, amount]) => {
      const share = total > 0 ? amount / total : 0;
      return svg(`rect.${style}`, {x: percent((used += share) - share), width: percent(share), height: '100%'});
    }));
}

for (const type of ['pointermove', 'pointerdown']) {
  addEventListener(type, event => {
    const tip = document.getElementById('tip'), text = event.target.closest?.('[data-tip]')?.dataset.tip;
    if ((tip.hidden = !text)) return;
    tip.textContent = text;
    tip.style.left = `${Math.max(8, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${Math.max(8, event.clientY - tip.offsetHeight - 10)}px`;
  });
}
