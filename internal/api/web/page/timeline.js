// Draws which peer ran what when.
'use strict';

// endings are how a run can end with no result. A task that waits with a run under way is suspended.
// A bar of several runs looks like the first of these that it has.
const endings = {
  failed: 'failed', lost: 'lost with its peer', running: 'running', waiting: 'suspended',
  cancelled: 'cancelled', returned: 'given back by its peer', superseded: 'replaced by another run',
};
const endingsOf = ({unfinished = {}}) => Object.keys(endings).filter(how => unfinished[how]);

function timeline({lanes, seconds}, steps, room) {
  const span = seconds || 1;
  const rough = span / (room > 500 ? 7 : 3), power = 10 ** Math.floor(Math.log10(rough));
  const intervals = rough < 10 ? [1, 2, 5, 10].map(n => n * power) : [15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200];
  const interval = intervals.find(n => n >= rough) ?? Math.ceil(rough / 86400) * 86400;
  const ticks = Array.from({length: Math.ceil(0.94 * span / interval)}, (_, i) => i * interval);

  const describe = bar => {
    const first = phrases(steps[bar.step]?.name, bar.item), took = duration(bar.end - bar.start), hows = endingsOf(bar);
    if (bar.runs > 1) return `${count(bar.runs, 'run')}, from ${first}\n${phrases(took, ...hows.map(how => `${number(bar.unfinished[how])} ${endings[how]}`))}`;
    return `${first}\n${phrases(endings[hows[0]] ?? 'done', took)}`;
  };
  const styleOf = (bar, [how] = endingsOf(bar)) => (!how ? colourOf(bar.step) : how === 'running' ? `${colourOf(bar.step)}.running` : how);
  const lane = ({peer, runs, rows}) => {
    const pitch = Math.max(6, Math.min(20, Math.floor(64 / rows.length)));
    return [
      html('.who', {title: peer}, html('b', peer), html('span.dim.optional', number(runs))),
      svg('svg.lane', {height: rows.length * pitch + 10, role: 'img', 'aria-label': `${count(runs, 'run')} on ${peer}`},
        ticks.map(tick => svg('line', {x1: percent(tick / span), x2: percent(tick / span), y2: '100%'})),
        rows.map((row, i) => row.map(bar => svg(`rect.bar.${styleOf(bar)}.${bar.end - bar.start < span / 200 ? 'thin' : ''}`, {
          x: percent(Math.min(bar.start / span, 0.996)), width: percent(Math.max((bar.end - bar.start) / span, 0.004)),
          y: 6 + i * pitch, height: pitch - 2, rx: bar.runs > 1 ? 0 : 3, 'data-tip': describe(bar),
          'data-action': steps[bar.step] && 'pick', 'data-args': JSON.stringify({step: steps[bar.step]?.name, item: bar.item ?? '', number: bar.number}),
        })))),
    ];
  };
  const seen = new Set(lanes.flatMap(({rows}) => rows.flat().flatMap(endingsOf)));
  return [
    html('.timeline', lanes.map(lane), html('div'),
      svg('svg.axis', {height: 20}, ticks.map(tick => svg('text', {x: percent(tick / span), y: 16}, duration(tick))))),
    html('p.chips.legend.dim', Object.keys(endings).filter(how => how !== 'running' && seen.has(how)).map(how =>
      html('span', svg('svg', {width: 20, height: 12}, svg(`rect.bar.${how}`, {x: 1, y: 1, width: 18, height: 10, rx: 3})), endings[how]))),
  ];
}
