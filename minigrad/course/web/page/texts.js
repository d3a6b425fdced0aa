// Comparing and merging versions of a text.

// Return the one stretch of `before`, from start to end, that `text` replaces to give `after`.
export function difference(before, after) {
  let [start, end, afterEnd] = [0, before.length, after.length];
  while (start < Math.min(end, afterEnd) && before[start] === after[start]) start++;
  while (start < Math.min(end, afterEnd) && before[end - 1] === after[afterEnd - 1]) end--, afterEnd--;
  return { start, end, text: after.slice(start, afterEnd) };
}

// Make both edits of `base`. Where they overlap, both new texts are kept.
export function merged(base, one, other) {
  if (one === other || other === base) return one;
  if (one === base) return other;
  const [first, second] = [one, other].map((text) => difference(base, text)).sort((a, b) => a.start - b.start);
  const between = base.slice(first.end, Math.max(first.end, second.start));
  return base.slice(0, first.start) + first.text + between + second.text + base.slice(Math.max(first.end, second.end));
}

// A number that changes when any of the texts does.
export function checksum(texts) {
  let sum = 0;
  for (const text of texts) for (let i = 0; i < text.length; i++) sum = (Math.imul(sum, 16777619) ^ text.charCodeAt(i)) | 0;
  return sum;
}
