import type { Score, Workload } from './race.ts';
import { atLeast, duration, medianMs, rivalIn } from './report.ts';

const COLOURS = { agent: '#1a7f37', direct: '#8c959f', limit: '#8c959f', peer: '#0969da' };
const [WIDTH, LEFT, LONGEST, BAR] = [720, 130, 450, 20];

const escaped = (text: string) => text.replace(/[<&]/g, (character) => `&#${character.charCodeAt(0)};`);

/** An SVG of our ADD times beside the fastest peer's. Each workload has its own linear scale. */
export function drawChart(races: { workload: Workload; scores: Score[] }[]) {
  const shapes: string[] = [];
  let y = 0;
  for (const { workload, scores } of races) {
    const rival = rivalIn(scores);
    const shown = scores.filter((score) => score.entrant.kind !== 'peer' || score === rival);
    const longestMs = Math.max(...shown.map(({ adds }) => medianMs(adds)));
    shapes.push(`<text x="12" y="${(y += 28)}" font-weight="bold">${workload.title}</text>`);
    for (const { entrant, adds } of shown) {
      const ms = medianMs(adds);
      const length = Math.max(1, Math.round((LONGEST * ms) / longestMs));
      const speed =
        rival && entrant.kind === 'agent'
          ? `, ${atLeast(rival.adds)}${(medianMs(rival.adds) / ms).toFixed(1)}x`
          : '';
      shapes.push(
        `<text x="${LEFT - 8}" y="${(y += BAR)}" text-anchor="end">${escaped(entrant.name)}</text>`,
        `<rect x="${LEFT}" y="${y - 12}" width="${length}" height="15" fill="${COLOURS[entrant.kind]}"/>`,
        `<text x="${LEFT + length + 6}" y="${y}">${atLeast(adds)}${duration(ms)}${speed}</text>`,
      );
    }
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + 16}" font-family="sans-serif" font-size="13">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...shapes,
    '</svg>\n',
  ].join('\n');
}
