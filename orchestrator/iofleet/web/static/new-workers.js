// Chooses workers by label: any of a label's ticked values, and all of the labels that have one.

export function createSelector(section, fleet, edit) {
  const boxes = [...section.querySelectorAll("input")];
  let selector = new Map();

  function count() {
    const chosen = fleet.filter((labels) => [...selector].every(([label, values]) => values.includes(labels[label])));
    const words = selector.size ? `${chosen.length} of ${fleet.length} selected` : `All ${fleet.length}; tick labels to narrow them`;
    section.querySelector("#selected").textContent = fleet.length ? words : "";
  }

  section.addEventListener("change", ({ target: { name, value, checked } }) => {
    // Values that no worker has at present stay in the spec.
    const values = (selector.get(name) ?? []).filter((each) => each !== value).concat(checked ? [value] : []);
    if (values.length) selector.set(name, values);
    else selector.delete(name);
    edit(["workers", name], values.length > 1 ? values : (values[0] ?? null));
    count();
  });

  return function show({ workers }) {
    const given = workers?.constructor === Object ? Object.entries(workers) : [];
    selector = new Map(given.map(([label, values]) => [label, [values].flat()]));
    for (const box of boxes) box.checked = selector.get(box.name)?.includes(box.value) ?? false;
    count();
  };
}
