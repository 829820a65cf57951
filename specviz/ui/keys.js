// Streamlit takes a box's text when the box is left. Escape would close its popover before that.
if (!window.specvizKeys) {
  window.specvizKeys = true;
  addEventListener("keydown", ({ key, target }) => {
    const typing = target.matches?.("[data-testid=stPopoverBody] :is(textarea, input[type=text]:not([role=combobox]))");
    if (key !== "Escape" || !typing) return;
    target.blur();
    target.closest("[data-testid=stPopoverBody]")?.focus();
  }, { capture: true });
}
