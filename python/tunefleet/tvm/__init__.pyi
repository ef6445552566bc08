from .kernel import TVMKernel as TVMKernel
from .ms_builder import MetaScheduleBuilder as MetaScheduleBuilder
from .ms_runner import MetaScheduleRunner as MetaScheduleRunner
