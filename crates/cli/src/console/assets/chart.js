// A time chart.

import { axisLabel } from "./format.js";
import { html, useLayoutEffect, useRef } from "./state.js";

export const BLUE = "#0b6a8f";
export const RED = "#b3261e";
export const AMBER = "#b26a00";

const HEIGHT = 220;
const GRID = { stroke: "#e6ebef", width: 1 };
/** At least the width of a digit in the axes' font. */
const DIGIT_PIXELS = 7.7;

/**
 * uPlot's own labels are month first, on a 12-hour clock.
 * @type {(template: string) => string}
 */
const unambiguous = (template) =>
  template
    .replace("{M}/{D}/{YY}", "{YYYY}-{MM}-{DD}")
    .replace("{M}/{D}", "{MMM} {D}")
    .replace(/{h}(:{mm})?{aa}/, "{HH}:{mm}");

/**
 * An axis of numbers that shows all their digits, and is as wide as they need.
 * @type {import("uplot").Axis}
 */
export const NUMBER_AXIS = {
  grid: GRID,
  values: (_, splits) => splits.map(axisLabel),
  size: (_, labels) => 20 + DIGIT_PIXELS * Math.max(1, ...(labels ?? []).map((label) => label.length)),
};

/**
 * @typedef {object} ChartProps
 * @property {string} description For screen readers.
 * @property {string} zone
 * @property {Partial<import("uplot").Options> & { series: import("uplot").Series[] }} options They are read once.
 * @property {import("uplot").AlignedData} columns The times, in epoch seconds, and then each series.
 * @property {[number, number]} [span] The epoch milliseconds at its two ends, if not those of the data.
 * @property {(from: number, to: number) => void} [onZoom] Without it, dragging does nothing.
 */

/** @type {(props: ChartProps) => import("./state.js").View} */
export function Chart(props) {
  const { description, zone, options, columns, span } = props;
  const box = useRef(/** @type {HTMLElement} */ (/** @type {unknown} */ (null)));
  const plot = useRef(/** @type {import("uplot") | null} */ (null));
  const onZoom = useRef(props.onZoom);
  onZoom.current = props.onZoom;

  useLayoutEffect(() => {
    /** @type {(self: import("uplot")) => void} */
    const zoomToSelection = (self) => {
      const { left, width } = self.select;
      if (width > 4) onZoom.current?.(1000 * self.posToVal(left, "x"), 1000 * self.posToVal(left + width, "x"));
      self.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    };
    const made = new uPlot(
      {
        ...options,
        width: box.current.clientWidth,
        height: HEIGHT,
        tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), zone),
        fmtDate: (template) => uPlot.fmtDate(unambiguous(template)),
        cursor: { drag: { x: Boolean(onZoom.current), setScale: false } },
        hooks: { setSelect: [zoomToSelection] },
        axes: [{ grid: GRID, space: 80 }, NUMBER_AXIS, ...(options.axes ?? [])],
        series: [{ label: zone, value: "{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}" }, ...options.series],
      },
      [[]],
      box.current,
    );
    const resizer = new ResizeObserver(() => made.setSize({ width: box.current.clientWidth, height: HEIGHT }));
    resizer.observe(box.current);
    plot.current = made;
    return () => {
      resizer.disconnect();
      made.destroy();
    };
  }, [zone]);

  useLayoutEffect(() => {
    plot.current?.setData(columns);
    if (span) plot.current?.setScale("x", { min: span[0] / 1000, max: span[1] / 1000 });
  }, [zone, columns, span]);
  return html`<div role="img" aria-label=${description} ref=${box}></div>`;
}
