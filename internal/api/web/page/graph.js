// Draws a job's steps as a graph.
'use strict';

const colourOf = step => `step${step % 7}`;

const progressParts = (step, colour) =>
  [[colour, step.done], [`${colour}.running`, step.running], ['failed', step.failed], ['skipped', step.skipped + (step.cancelled ?? 0)]];

function progressText(step) {
  if (!step.planned && !step.total) return 'not yet planned';
  return phrases(`${number(step.done)}/${number(step.total)}${step.planned ? '' : '+'}`,
    ...['failed', 'running', 'skipped', 'cancelled', 'cached'].map(state => step[state] && `${number(step[state])} ${state}`));
}

// rank gives each step a level below all that it follows. It drops the arrows
// that a longer path implies, and those that close a cycle of spawned steps.
function rank(steps) {
  const ranked = [];
  const visit = i => {
    if (i in ranked) return ranked[i];
    ranked[i] = null;
    const before = steps[i].after.filter(visit);
    const implied = new Set(before.flatMap(j => [...ranked[j].ancestors]));
    return (ranked[i] = {
      level: Math.max(-1, ...before.map(j => ranked[j].level)) + 1,
      after: before.filter(j => !implied.has(j)),
      ancestors: new Set([...implied, ...before]),
    });
  };
  return steps.map((_, i) => visit(i));
}

// graph runs from left to right if that fits the room, and else downwards.
function graph(steps, room) {
  const ranked = rank(steps), levels = [];
  ranked.forEach(({level}, i) => (levels[level] ??= []).push(i));
  const broadest = Math.max(...levels.map(level => level.length));
  const height = 62, beside = 12, between = 36, narrowest = 132;
  const widthFor = (boxes, gap) => Math.min(220, (room - 4 + gap) / boxes - gap);
  const across = widthFor(levels.length, between) >= narrowest;
  const width = Math.max(narrowest, across ? widthFor(levels.length, between) : widthFor(broadest, beside));
  const [long, broad] = across ? [width, height] : [height, width];
  const xy = (along, aside) => (across ? [along, aside] : [aside, along]);

  const places = [];
  levels.forEach((level, depth) => {
    const pull = i => ranked[i].after.reduce((sum, j, _, all) => sum + places[j][1] / all.length, 0);
    level.sort((a, b) => pull(a) - pull(b)).forEach((step, i) => {
      places[step] = [depth * (long + between), (i + (broadest - level.length) / 2) * (broad + beside)];
    });
  });

  const arrow = (from, to) => {
    const [a, b] = [places[from][0] + long, places[from][1] + broad / 2], [c, d] = [places[to][0] - 1, places[to][1] + broad / 2];
    const bend = c - between;
    return svg('path.arrow', {d: `M${xy(a, b)} L${xy(bend, b)} C${xy(c - 16, b)} ${xy(c - 26, d)} ${xy(c - 5, d)} L${xy(c, d)}` +
      `M${xy(c - 5, d - 4)} L${xy(c, d)} L${xy(c - 5, d + 4)}`});
  };
  const box = (step, i) => {
    const [x, y] = xy(...places[i]);
    const state = step.failed ? 'failed' : step.running ? 'running' : step.done ? 'begun' : 'waiting';
    const tip = `${step.name}\n${phrases(progressText(step), step.bytes && `${bytes(step.bytes)} written`,
      step.running && step.seconds_left && `about ${duration(step.seconds_left)} left`)}`;
    return svg('foreignObject', {x, y, width, height}, html(`.step.${state}`, {'data-tip': tip},
      html('b', html(`i.swatch.${colourOf(i)}`), step.name), html('span.dim', progressText(step)),
      meter(step.total, progressParts(step, colourOf(i)))));
  };
  const [wide, high] = xy(levels.length * (long + between) - between, broadest * (broad + beside) - beside);
  return html('.graph', svg('svg', {width: wide, height: high},
    ranked.map(({after}, to) => after.map(from => arrow(from, to))), steps.map(box)));
}
