"""pydantic-evals at its fastest: a sync task for processes, and a plain tool loop for the API."""

import asyncio
import sys

import aiohttp
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

from benchmarks.contenders.floor import api_trial, process_trial


async def main(workload, trials, concurrency, url):
    cases = [Case(name=str(number), inputs=number, expected_output=True) for number in range(trials)]
    dataset = Dataset(name="bench", cases=cases, evaluators=[EqualsExpected()])
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def over_api(task):
            return await api_trial(session, url, task)

        task = process_trial if workload == "process" else over_api
        report = await dataset.evaluate(task, max_concurrency=concurrency, progress=False)
    print(sum(all(found.value for found in case.assertions.values()) for case in report.cases))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]))
