"""Building anew what is derived from a gallery's Parquet files."""

from dataclasses import replace

from veinray.drafts.caches import build_caches
from veinray.drafts.compaction import compact
from veinray.drafts.context import Context
from veinray.drafts.preparation import prepare


def index(context: Context, refit: bool) -> None:
    store = context.store
    with store.editing() as base:
        draft = replace(base, segments=compact(store.folder, base.segments, thorough=True))
        if not refit:
            build_caches(context, draft, draft.segments)
        store.commit(base, prepare(context, draft, "refit" if refit else "end"), "index")
