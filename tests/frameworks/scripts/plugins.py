"""Axolotl plugins for the tests."""

import threading
from pathlib import Path

from axolotl.integrations.base import BasePlugin


class OnCpu(BasePlugin):
    """With several ranks, Axolotl loads the model onto a GPU whether or not there is one."""

    def load_datasets(self, cfg, preprocess=False):
        # The last hook before the device is chosen. Returning nothing leaves the loading to Axolotl.
        cfg.device_map = {"": "cpu"}


class Stall(BasePlugin):
    """The first attempt stands still half way through saving step 4, for the test to kill it there."""

    def add_callbacks_post_trainer(self, cfg, trainer):
        waiting, save = Path(cfg.output_dir, "waiting"), trainer._save_optimizer_and_scheduler

        def stall_or_save(checkpoint):
            if trainer.state.global_step == 4 and not waiting.exists():
                waiting.touch()
                threading.Event().wait()
            save(checkpoint)

        trainer._save_optimizer_and_scheduler = stall_or_save
        return []
