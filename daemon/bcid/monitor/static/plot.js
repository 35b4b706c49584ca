// What the plots share. Plotly reads tags in its text, so no name from the daemon is ever given to it.

const style = getComputedStyle(document.documentElement);
export const colour = (name) => style.getPropertyValue(`--${name}`);

const AXIS = { gridcolor: colour("line"), zeroline: false, fixedrange: true };

/** Gives a function that draws traces in the element, which it keeps filled. */
export function plotIn(element, margin) {
  let latest = null;
  function draw(traces, xaxis, yaxis) {
    latest = [traces, xaxis, yaxis];
    const layout = {
      width: element.clientWidth,
      height: element.clientHeight,
      margin,
      xaxis: { ...AXIS, ticksuffix: " s", ...xaxis },
      yaxis: { ...AXIS, ...yaxis },
      showlegend: false,
      paper_bgcolor: colour("panel"),
      plot_bgcolor: colour("panel"),
      font: { color: colour("muted"), family: style.fontFamily, size: 12 },
    };
    Plotly.react(element, traces, layout, { staticPlot: true });
  }
  new ResizeObserver(() => latest && draw(...latest)).observe(element);
  return draw;
}
