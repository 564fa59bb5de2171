import time
from collections import Counter
from random import Random

import psutil
import pytest

from grape_moce.demo import graphs
from grape_moce.evaluation.client import PromptError
from grape_moce.scripts.benchmarks.world import random_prompt
from helpers import Loop, hosted, start_server
from service import says


@pytest.mark.long
def test_200_mixed_prompts_with_cancels_leave_the_server_working_and_its_memory_flat(
    tmp_path, service
):
    def planned(seed):
        """Holding on to this one's pictures would cost 12 MiB each time."""
        loop = Loop(width=512, height=512)
        mllm = hosted(server, loop.graph, service)
        plan = loop.graph.add("GraPEPlan", image=loop.image, prompt="p", mllm=mllm, style="naive")
        loop.wire(loop.start, plan=plan[0])
        loop.watch(loop.end)
        return loop.graph

    kinds = (
        planned,
        lambda s: graphs.grape(random_prompt(s, 6), s, True),
        lambda s: graphs.moce(seed=s, exact=True),
    )
    service.script, rng, endings, memory = (
        [says("Feedback:\n- a\n- b\n- c")],
        Random(0),
        Counter(),
        [],
    )
    with start_server(tmp_path) as server:
        for seed in range(200):
            prompt_id = server.submit(kinds[seed % 3](seed).nodes)
            if seed < 197 and rng.random() < 0.4:
                time.sleep(rng.uniform(0, 0.1))
                server.fetch("/interrupt", {})
            try:
                endings[ending := server.wait(prompt_id)["status"]["status_str"]] += 1
            except PromptError as error:
                endings[ending := str(error)] += 1
            memory.append(psutil.Process(server.process.pid).memory_info().rss / 2**20)
    assert (ending, endings.keys()) == ("success", {"success", "It was cancelled."})
    # The caches fill by about 120 MiB and then stay level. Keeping the pictures adds 300 more.
    assert min(memory[160:]) - min(memory[40:80]) < 200
