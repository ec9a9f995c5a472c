"""The Pulumi program: one TrainingStack, from Pulumi.<stack>.yaml and the folders in jobs/<stack>/."""

import pulumi

from trainstack.components import TrainingStack, current_stack

stack = TrainingStack("training", current_stack())

pulumi.export("jobs", stack.jobs)
