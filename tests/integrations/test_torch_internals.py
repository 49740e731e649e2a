"""torch's private names that the loader relies on. These fail when one changes."""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, get_worker_info

from tests.ranks import LOOPBACK
from tests.samples import Texts
from typedata._loader.iterator import is_profiling
from typedata._workers.ranks import all_offered, first_offer
from typedata._workers.torch_workers import parent_watch, watching_worker_info


def test_our_workers_answer_get_worker_info_with_torchs_own_class():
    def describe(samples):
        info = get_worker_info()
        return type(info), info.id, info.num_workers, type(info.dataset), parent_watch()()

    options = {"num_workers": 1, "collate_fn": describe, "multiprocessing_context": "fork"}
    [ours], [stock] = Texts(1).dataloader(**options), DataLoader(Texts(1), **options)
    assert list(ours) == list(stock)
    assert ours[1:] == (0, 1, Texts, True)


def test_a_question_for_the_number_of_workers_is_seen():
    def ask(samples):
        with watching_worker_info() as watched:
            seen = [get_worker_info().id, watched.count_was_read]
            seen += [get_worker_info().num_workers, watched.count_was_read]
        return [*seen, get_worker_info() is watched]

    loader = DataLoader(Texts(1), num_workers=1, collate_fn=ask, multiprocessing_context="fork")
    assert list(loader) == [[0, False, 1, True, False]]


def test_a_running_profiler_is_noticed():
    with torch.autograd.profiler.profile():
        assert is_profiling()
    assert not is_profiling()


def test_the_first_offer_stands(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        assert [first_offer("key", value) for value in "ab"] == ["a", "a"]
        assert [all_offered(keys) for keys in (["key"], ["key", "other"])] == [True, False]
    finally:
        dist.destroy_process_group()


def test_a_registered_mapping_is_a_pytree_node():
    from torch.utils import _pytree

    from typedata._schema.torch_registries import leaves_of, register_mapping

    class Node(dict):
        pass

    register_mapping(Node)
    assert leaves_of(Node(a=1, b=[2])) == [1, 2]
    doubled = _pytree.tree_map(lambda leaf: 2 * leaf, Node(a=1))
    assert (type(doubled), doubled) == (Node, {"a": 2})
