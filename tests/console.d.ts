// The console loads these as plain scripts.
declare const uPlot: typeof import("uplot");
declare const preactHooks: typeof import("preact/hooks");
declare const htm: typeof import("htm").default;
interface Window {
  preact: typeof import("preact");
}
