// Notes each stop of the Tab key, from the first of a view until the focus leaves the view or comes round again.
(view) => {
  const [stops, faults] = [[], []];
  const fault = (element, what) => faults.push(`${what}: ${element.outerHTML.slice(0, 300)}`);
  const texts = () => [...view.querySelectorAll(".cm-content")].map((each) => each.textContent).join();
  const written = texts();
  const around = (element) => (element && view.contains(element) ? [element, ...around(element.parentElement)] : []);

  function hasRing(element) {
    const { display, outlineStyle, outlineWidth, outlineOffset } = getComputedStyle(element);
    const box = element.getBoundingClientRect();
    if (outlineStyle === "none" || parseFloat(outlineWidth) < 2 || !box.width) return false;
    if (!element.checkVisibility({ opacityProperty: true })) return false;
    // A ring is drawn around the lines of an inline element, and not around a block in it.
    if (display === "inline" && [...element.children].some((each) => getComputedStyle(each).display === "block"))
      return false;
    // At least one pixel of it shows on three sides, in every box that cuts off its contents.
    const reach = parseFloat(outlineOffset) + 0.5;
    return around(element.parentElement).every((each) => {
      const { left, right, top, bottom } = each.getBoundingClientRect();
      const gaps = [box.left - left, right - box.right, box.top - top, bottom - box.bottom];
      return getComputedStyle(each).overflow === "visible" || gaps.filter((gap) => gap < reach).length < 2;
    });
  }

  function isCovered(element) {
    const { left, right, top, bottom } = element.getClientRects()[0];
    const middle = (low, high, most) => (Math.max(0, low) + Math.min(most, high)) / 2;
    const found = document.elementFromPoint(middle(left, right, innerWidth), middle(top, bottom, innerHeight));
    return !found || [".bar", ".selection"].some((cover) => found.closest(cover) && !element.closest(cover));
  }

  // It goes on to the right, or down. The selection's bar floats, and comes before the rows on purpose.
  function goesBack(from, to) {
    const [last, next] = [from, to].map((each) => each.getBoundingClientRect());
    if ([from, to].some((each) => each.closest(".selection, .skip"))) return false;
    return next.bottom <= last.top ? next.left < last.left - 1 : next.top < last.bottom && next.right <= last.left;
  }

  let lastRing;
  function note() {
    const element = document.activeElement;
    watcher.isRound ||= !view.contains(element) || stops.includes(element);
    if (watcher.isRound) return;
    if (texts() !== written) fault(element, "Tab changed a text");
    const ring = [...around(element), element.nextElementSibling, ...element.children].find(
      (each) => each && hasRing(each),
    );
    if (!ring) fault(element, "no ring");
    else if (isCovered(ring)) fault(element, "out of sight");
    else if (lastRing && goesBack(lastRing, ring)) fault(element, "out of order");
    stops.push(element);
    lastRing = ring;
  }

  // Arrows move within these, so that one stop serves for all of their parts.
  const GROUP =
    "[role=radiogroup], [role=tablist], .mantine-Slider-root, .mantine-NumberInput-root, .parallel > g, .matrix";
  function isReached(element) {
    const control = element.closest("label")?.control ?? element;
    const whole = element.closest(GROUP) ?? control;
    const isNeighbour = (stop) => control.type === "radio" && stop.name === control.name;
    const isPart = (stop) => stop.contains(control) && !control.matches("a, button, input");
    return stops.some((stop) => whole.contains(stop) || isPart(stop) || isNeighbour(stop));
  }

  function finish() {
    removeEventListener("keyup", note);
    for (const element of view.querySelectorAll("*")) {
      if (!element.checkVisibility({ visibilityProperty: true }) || element.closest(":disabled, button *, a *"))
        continue;
      const isOffered = /pointer|resize/.test(getComputedStyle(element).cursor);
      if ((isOffered || element.matches("a, button, input, textarea, select, canvas")) && !isReached(element))
        fault(element, "not reached");
    }
    return faults;
  }

  const watcher = { isRound: false, finish };
  addEventListener("keyup", note);
  view.tabIndex = -1;
  view.focus();
  return watcher;
};
