import { make } from "./page.js";

export const BLUE = "#0b6a8f";
export const RED = "#b3261e";
export const AMBER = "#b26a00";

const GRID = { stroke: "#e6ebef", width: 1 };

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
 * A time chart in UTC that follows its box's width. Without `onZoom`, dragging does nothing.
 * @param {AbortSignal} signal
 * @param {string} description For screen readers.
 * @param {Partial<import("uplot").Options> & { series: import("uplot").Series[] }} options
 * @param {(from: number, to: number) => void} [onZoom]
 */
export function chart(signal, description, options, onZoom) {
  const box = make("div", { role: "img", ariaLabel: description });
  const plot = new uPlot(
    {
      width: 300,
      height: 220,
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      fmtDate: (template) => uPlot.fmtDate(unambiguous(template)),
      cursor: { drag: { x: Boolean(onZoom), setScale: false } },
      hooks: {
        setSelect: [
          (self) => {
            const { left, width } = self.select;
            if (width > 4) onZoom?.(self.posToVal(left, "x"), self.posToVal(left + width, "x"));
            self.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          },
        ],
      },
      ...options,
      axes: [{ grid: GRID, space: 80 }, { grid: GRID, size: 58 }, ...(options.axes ?? [])],
      series: [{ label: "UTC", value: "{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}" }, ...options.series],
    },
    [[]],
    box,
  );
  const resizer = new ResizeObserver(() => box.clientWidth && plot.setSize({ width: box.clientWidth, height: 220 }));
  resizer.observe(box);
  signal.addEventListener("abort", () => {
    resizer.disconnect();
    plot.destroy();
  });
  return { box, plot };
}
