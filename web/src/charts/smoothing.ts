/**
 * A moving average that looks as far ahead as behind, so that it does not lag. `strength` runs from 0 to 1, and
 * reaches over the same share of a curve however many points that has. Values that are not finite stay gaps.
 */
export function smooth(values: number[], strength: number): number[] {
  const reach = strength ** 2 * Math.max(values.length / 20, 2);
  const decay = Math.exp(-1 / reach);
  const sweep = (inOrder: number[]) => {
    let [total, weight] = [0, 0];
    return inOrder.map((value) => {
      const counts = Number.isFinite(value);
      total = total * decay + (counts ? value : 0);
      weight = weight * decay + Number(counts);
      return { total, weight };
    });
  };
  const [behind, ahead] = [sweep(values), sweep(values.toReversed()).reverse()];
  return values.map((value, at) => {
    const [left, right] = [behind[at], ahead[at]];
    if (!left || !right || !Number.isFinite(value)) return NaN;
    return (left.total + right.total - value) / (left.weight + right.weight - 1);
  });
}
