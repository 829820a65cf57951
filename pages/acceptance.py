"""Where do drafts fail: by position, prompt, category, context length, batch size, token?"""

from specviz.ui import address, shell, text
from specviz.ui.acceptance import choice as acceptance_choice
from specviz.ui.acceptance import views
from specviz.ui.sources import run_sets

shell.enter()
address.resume("acceptance", tied_to_run=acceptance_choice.NAMES.values())
top_row = run_sets.top_row()
source = run_sets.pick_source(top_row)
choice = acceptance_choice.pick(source)
run_sets.settle(choice.run_keys if choice else [])
if choice:
    views.show_answer(choice)
    views.show_tabs(choice)
    with top_row:
        views.show_menus(choice)
    views.prepare_tabs(choice)
elif source.runs:
    text.headline("These are baseline runs, which make no drafts.")
    text.notice("Add a run that speculates: record one in Explore, or run a sweep in Compare.")
else:
    text.headline("Choose runs, a sweep or a results table to see where drafts fail.")
    text.notice("Record a run in Explore, run a sweep in Compare, or open a file above.")
