# Values for the Mask R-CNN chart's MPIJob template.
global: {namespace: kubeflow, shared_fs: fsx, shared_pvc: pv-fsx}
maskrcnn:
  name: maskrcnn
  image: example.com/maskrcnn:1
  image_pull_policy: Always
  backoff_limit: 5
  gpus: 16
  gpu_nodes: 2
  gpus_per_node: 8
  if_exclude: lo,docker0
  nccl_socket_ifname: ^lo,docker0
  nccl_debug: INFO
  nccl_buffsize: "8388608"
  tf_device_min_sys_mem_mb: 2560
  train_script: /tensorpack/examples/FasterRCNN/train.py
  mode_mask: "True"
  mode_fpn: "True"
  data_fs: fsx
  data_dir: data
  data_train: '["coco_train2017"]'
  data_val: '("coco_val2017")'
  eval_period_in_epochs: 1
  steps_per_epoch: 7500
  lr_schedule: "[240000,320000,360000]"
  backbone_weights: data/ImageNet-R50-AlignPadding.npz
  backbone_norm: FreezeBN
  extra_config: TRAIN.CHECKPOINT_PERIOD=2
