package main

import (
	"context"
	"encoding/json"
	"math"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

const (
	machineAnnotation = "trainstack/machine"
	reservationLabel  = "karpenter.k8s.aws/capacity-reservation-id"
)

// What a node class's annotation says of the one machine type that it offers.
type machine struct {
	Labels      map[string]string
	Capacity    corev1.ResourceList
	Overhead    corev1.ResourceList
	Annotations map[string]string // for its nodes
}

// The kwok provider has one list of machines for all pools. On AWS a machine's disk and network depend on the node
// class, so here each class describes its own.
type cloud struct {
	*kwok.CloudProvider
	kube client.Client
}

func (c cloud) GetInstanceTypes(ctx context.Context, pool *v1.NodePool) ([]*cloudprovider.InstanceType, error) {
	found, err := c.machine(ctx, pool.Spec.Template.Spec.NodeClassRef)
	if err != nil {
		return nil, err
	}
	return found.instanceTypes(), nil
}

func (c cloud) Create(ctx context.Context, claim *v1.NodeClaim) (*v1.NodeClaim, error) {
	found, err := c.machine(ctx, claim.Spec.NodeClassRef)
	if err != nil {
		return nil, err
	}
	claim = claim.DeepCopy()
	claim.Annotations = lo.Assign(claim.Annotations, found.Annotations)
	// The kwok provider reports the requests as the node's capacity, which is what a pool's limits count.
	claim.Spec.Resources.Requests = lo.Assign(claim.Spec.Resources.Requests, found.Capacity)
	return kwok.NewCloudProvider(ctx, c.kube, found.instanceTypes()).Create(ctx, claim)
}

func (c cloud) machine(ctx context.Context, reference *v1.NodeClassReference) (found machine, err error) {
	class := &v1alpha1.KWOKNodeClass{}
	if err = c.kube.Get(ctx, client.ObjectKey{Name: reference.Name}, class); err == nil {
		err = json.Unmarshal([]byte(class.Annotations[machineAnnotation]), &found)
	}
	return found, err
}

func (m machine) instanceTypes() []*cloudprovider.InstanceType {
	offered := lo.PickByKeys(m.Labels, []string{corev1.LabelTopologyZone, v1.CapacityTypeLabelKey, reservationLabel})
	return []*cloudprovider.InstanceType{{
		Name:         m.Labels[corev1.LabelInstanceTypeStable],
		Requirements: scheduling.NewLabelRequirements(m.Labels),
		Capacity:     m.Capacity,
		Overhead:     &cloudprovider.InstanceTypeOverhead{KubeReserved: m.Overhead},
		// Never out of stock.
		Offerings: cloudprovider.Offerings{{
			Requirements:        scheduling.NewLabelRequirements(offered),
			Price:               1,
			Available:           true,
			ReservationCapacity: math.MaxInt32,
		}},
	}}
}
